"""The FrenchFISH paper's simulation grid, and its ovarian comparison, from count tables."""

from collections.abc import Iterator
from itertools import count, product
from pathlib import Path

import numpy as np
import pandas as pd

from tqdist.steps.fish import estimates, fish_counts
from tqdist.steps.fish.count_simulation import CountedSection
from tqdist.steps.fish.fractions import volume_fraction

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "fish"
NOISE = (-0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2)
OVERLAP = (0, 0.1, 0.3, 0.5, 0.8)
REPLICATES, NOISE_FREE_REPLICATES = 10, 100
"""The paper draws 10. Coverage needs more: 100 give it to within half a percentage point."""


def grid() -> Iterator[dict[str, object]]:
    """Yield an estimate for each simulated section: manual without overlap, and automatic."""
    seeds = count()
    for copies, control, noise, overlap in product(range(1, 11), range(1, 5), NOISE, OVERLAP):
        probes = {"probe": copies, "control": control}
        section = CountedSection(copies=probes, noise=noise, overlap=overlap)
        fraction = volume_fraction("avg", section.radius_um, section.thickness_um)
        for _ in range(REPLICATES if noise else NOISE_FREE_REPLICATES):
            _, blobs = section.draw(next(seeds))
            spots, discs = blobs["probe"].sum(), blobs["area"].sum() / np.pi / section.radius_um**2
            usual = 2 * estimates.probe_ratio(spots, blobs["control"].sum()).value
            found = {"automatic": estimates.point_process(spots, discs * fraction)}
            if not overlap:
                found["manual"] = estimates.poisson_gamma(spots, section.nuclei, fraction)
            for model, (value, lower, upper) in found.items():
                yield {
                    **{"model": model, "copies": copies, "noise": noise, "overlap": overlap},
                    "error": abs(value - copies),
                    "diploid" if control == 2 else "other": abs(usual - copies),
                    "covered": lower <= copies <= upper,
                }


def print_table(cases: pd.DataFrame, by: list[str]) -> None:
    """Print the mean absolute errors and the coverage of each group of cases."""
    print(
        f"\n| {', '.join(by)} | sections | error | control, 2 copies | control, 1, 3 or 4 |", end=""
    )
    print(" interval covers |\n" + "|---" * 6 + "|")
    for key, own in cases.groupby(by):
        errors = " | ".join(f"{own[name].mean():.2f}" for name in ("error", "diploid", "other"))
        print(f"| {', '.join(map(str, key))} | {len(own)} | {errors} | {own.covered.mean():.1%} |")


def ovarian_differences() -> pd.Series:
    """Return how far each automatic estimate is from the manual one. Lengths are in pixels."""
    manual, blobs = (pd.read_csv(DATA / f"ovarian_{n}.csv") for n in ("manual", "automatic"))
    differences = []
    for name, by_hand, automatic, height in pd.read_csv(DATA / "ovarian_samples.csv").to_numpy():
        first, second = (table[table["sample"] == name] for table in (manual, blobs))
        one = fish_counts(first, radius_um=by_hand, thickness_um=height)
        other = fish_counts(second, radius_um=automatic, thickness_um=height, min_area=10_000)
        differences.append((one["copy_number"] - other["copy_number"]).abs())
    return pd.concat(differences).dropna()


if __name__ == "__main__":
    cases = pd.DataFrame(grid())
    clean = cases[cases["noise"] == 0]
    print("Mean absolute error in copies. Without noise:")
    print_table(clean.assign(pooled="all"), ["pooled"])
    for columns in (["model"], ["model", "overlap"], ["copies"]):
        print_table(clean, columns)
    print("\nWith noise:")
    print_table(cases, ["noise"])
    apart = ovarian_differences()
    print(f"\nOvarian: of {len(apart)} pairs, {(apart < 1).sum()} are within one copy", end="")
    print(f" and {apart.between(1, 2).sum()} more within two.")
