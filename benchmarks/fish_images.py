"""The `fish` step on rendered sections that it was not tuned on, and on real images."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from imagecodecs import imread
from scipy import ndimage as ndi

from tqdist.image import Image
from tqdist.raster import Array
from tqdist.steps import Result, Tables
from tqdist.steps.fish import Fish
from tqdist.steps.fish.simulate import render
from tqdist.steps.fish.specimen import Section
from tqdist.steps.matching import Score, match_points
from tqdist.tiles import Tiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "fish"
FIRST_SEED = 1000
ONE_TO_TEN = {f"probe{copies}": copies for copies in range(1, 11)}
SOME = {f"probe{copies}": copies for copies in (2, 5, 10)}
DEFAULT_REPEATS = 4
SECTIONS = {
    "default": Section(copies=ONE_TO_TEN),
    "equal spheres": Section(copies=SOME, radius_cv=0, elongation=1),
    "radii vary by 20%, 5 µm thick": Section(copies=SOME, radius_cv=0.2, thickness_um=5),
    "radius 9 µm": Section(copies=SOME, radius_um=9, pixel_size_um=0.3, spot_sigma_um=0.33),
    "sharp caps": Section(copies=SOME, stain_axial_blur_um=0.1),
    "faint caps": Section(copies=SOME, stain_axial_blur_um=0.9),
    "crowded": Section(copies=SOME, crowding=0.7),
    "dim spots, more precipitate": Section(copies=SOME, spot_photons=80, precipitate=3),
    "only nuclei that span the section": Section(copies=SOME, population="avg"),
    "only nuclei centred in the section": Section(copies=SOME, population="centre"),
    "uncut": Section(copies=SOME, population="uncut", pixel_size_um=0.25),
}


def analyse(step: Fish, image: Image, chunk_px: int = 2048) -> tuple[Result, pd.DataFrame]:
    """Return one image's result and its stack table."""
    result = step.measure(image, {}, Tiles(chunk_px))
    totals = pd.DataFrame(result.totals).assign(image="field")
    return result, step.summarise(Tables(totals, ["field"], lambda _: result.objects))


def rendered() -> Iterator[pd.DataFrame]:
    """Yield each rendered section's estimates, beside its truth."""
    seeds = iter(range(FIRST_SEED, 2 * FIRST_SEED))
    for name, section in SECTIONS.items():
        population = "uncut" if section.population == "uncut" else None
        step = Fish(thickness_um=section.thickness_um, population=population)
        for repeat in range(DEFAULT_REPEATS if name == "default" else 1):
            pixels, names = render(section, next(seeds))[0].max(axis=1), ["DAPI", *section.copies]
            image = Image.from_array(
                pixels, channel_names=names, pixel_size_um=section.pixel_size_um
            )
            tables = {name: analyse(step, image)[1]}
            if name == "default" and not repeat:
                pd.testing.assert_frame_equal(analyse(step, image, 411)[1], tables[name])
                paper = Fish(method="paper", radius_um=4.5, thickness_um=section.thickness_um)
                tables["default, `method: paper`, true radius"] = analyse(paper, image)[1]
            for case, table in tables.items():
                true = table["probe"].map(section.copies)
                yield table.assign(case=case, true=true, radius=table.radius_um / section.radius_um)


def print_rendered(table: pd.DataFrame) -> None:
    """Print the errors of each kind of section."""
    print("| section | estimates | worst radius | copy number: bias | within 0.5 or 15% |", end="")
    print(" within 0.5 or 8% | interval covers |\n" + "|---" * 7 + "|")
    for case, own in table.groupby("case", sort=False):
        error, radius = own["copy_number"] - own["true"], max(own["radius"] - 1, key=abs)
        within = [(error.abs() <= np.maximum(0.5, s * own["true"])).sum() for s in (0.15, 0.08)]
        covered = own["true"].between(own["lower"], own["upper"]).sum()
        print(
            f"| {case} | {len(own)} | {radius:+.1%} | {error.sum() / own['true'].sum():+.1%} |",
            end="",
        )
        print(f" {within[0]} | {within[1]} | {covered} |")


def crop_score(crop: Array, marked: Array) -> Score:
    """Score one masked crop, whose single channel serves as stain and as probe."""
    step = Fish(nuclear_channel=0, probes=(0,), population="uncut")
    found = analyse(step, Image.from_array(crop))[0].objects[["y_px", "x_px"]]
    labels, count = ndi.label(marked, np.ones((3, 3)))
    true = ndi.center_of_mass(marked, labels, range(1, count + 1))
    return match_points(found, true, within=3).score


def print_real() -> None:
    """Print the spot F1 on annotated crops, and the copy numbers of a smear."""
    with np.load(DATA / "dnafish_nuclei.npz") as crops:
        score = Score.pooled(map(crop_score, crops["images"], crops["spot_masks"]))
    print("\n| real image | result |\n|---|---|")
    print(
        f"| dnafish_nuclei.npz | F1 {score.f1:.2f}: {score.matched} of {score.true} spots,", end=""
    )
    print(f" {score.found - score.matched} false |")
    pixels, colours = np.moveaxis(imread(DATA / "SampleFISH.jpg"), 2, 0), ["red", "green", "blue"]
    image = Image.from_array(pixels, channel_names=colours, rgb=True)
    for row in analyse(Fish(population="uncut"), image)[1].itertuples():
        interval = f"{row.lower:.2f} to {row.upper:.2f}"
        print(f"| SampleFISH.jpg, {row.probe} | {row.copy_number:.2f} ({interval}) a nucleus |")


if __name__ == "__main__":
    print_rendered(pd.concat(rendered(), ignore_index=True))
    print_real()
