"""Autofluorescence removal on simulated tissue, against the paper's rule and the best cutoff.

An object is removed when more than half of its body is. The default was tuned on seeds below 100.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from tqdist.image import Image
from tqdist.steps.autofluorescence import Autofluorescence
from tqdist.steps.autofluorescence.simulate import MARKERS, simulate
from tqdist.tiles import Tiles

SEEDS = range(1000, 1000 + (int(sys.argv[1]) if len(sys.argv) > 1 else 10))
MOST_FALSE_POSITIVES = 0.017
COLON = Path(__file__).resolve().parents[2] / "shared/data/autofluorescence/colon_features.csv"


def fates(panel: str, seed: int, share: float) -> pd.DataFrame:
    """Return each true object, whether each rule removed it, and its candidate's correlation."""
    tissue, tiles = simulate(panel, seed=seed, autofluorescent_share=share), Tiles()
    table, ids = tissue.objects.set_index("label"), tissue.labels.ravel()
    areas = np.bincount(ids)
    for method in ("kinds", "paper"):
        result = Autofluorescence(method=method).measure(Image.from_array(tissue.pixels), {}, tiles)
        removed = tiles.load(result.more_labels["removed"]).ravel()
        table[method] = (np.bincount(ids, removed) > areas / 2)[1:]
    pairs = pd.DataFrame({"true": ids, "label": tiles.load(result.labels).ravel()})
    pairs = pairs[pairs.all(axis=1)].value_counts().reset_index()
    pairs = pairs[pairs["count"] > 0.3 * areas[pairs["true"]]].drop_duplicates("true")
    pairs["alone"] = ~pairs["label"].duplicated(keep=False)
    pairs = pairs.merge(result.objects[["label", "correlation"]]).set_index("true")
    table["correlation"], table["alone"] = pairs["correlation"], pairs["alone"]
    return table.assign(panel=panel)


def rates(table: pd.DataFrame, removed: pd.Series) -> str:
    """Return the sensitivity and the false positive rate."""
    truth = table["autofluorescent"]
    return f"{removed[truth].mean():.1%} at {removed[~truth].mean():.1%}"


def row(title: str, table: pd.DataFrame) -> str:
    """Return a line of the table. The cutoff is the best one for these very objects."""
    correlation, truth = table["correlation"].fillna(-1), table["autofluorescent"]
    cutoff = np.quantile(correlation[~truth], 1 - MOST_FALSE_POSITIVES, method="higher")
    found = (rates(table, each) for each in (table["kinds"], table["paper"], correlation > cutoff))
    return f"| {title} | {truth.sum()} | {(~truth).sum()} | {' | '.join(found)} |"


def simulated() -> None:
    """Print the figures with and without autofluorescence."""
    runs = (fates(panel, seed, 0.3) for panel in MARKERS for seed in SEEDS)
    table = pd.concat(runs, ignore_index=True)
    print(
        "| Panel | Autofluorescent | Real | Default | `paper` | Best cutoff |\n" + "|---" * 6 + "|"
    )
    for panel, part in table.groupby("panel", sort=False):
        print(row(panel, part))
    print(row("all", table))
    print(row("all, as candidates of their own", table[table["alone"].eq(True)]))
    print("\n| Panel, clean | Real | Removed by default | By `paper` |\n" + "|---" * 4 + "|")
    for panel in MARKERS:
        clean = pd.concat(fates(panel, seed, 0) for seed in SEEDS[: len(SEEDS) // 2])
        lost = clean[["kinds", "paper"]].mean()
        print(f"| {panel} | {len(clean)} | {lost['kinds']:.1%} | {lost['paper']:.1%} |")


def colon() -> None:
    """Print the range of each rule's counts on the real colon, over seeds and row orders."""
    names = {"corr": "correlation", "sd1": "sd_1", "sd2": "sd_2"}
    table = pd.read_csv(COLON).rename(
        columns=names | {"kurt1": "kurtosis_1", "kurt2": "kurtosis_2"}
    )
    print("\n| Colon | Flagged | Of 43 autofluorescent | Of 47 T cells |\n" + "|---" * 4 + "|")
    for method in ("kinds", "paper"):
        counts = []
        for seed in range(12):
            rows = table.sample(frac=1, random_state=seed)
            flags = Autofluorescence(method=method, seed=seed).classify(rows).autofluorescent
            known = rows["model_labelled"][flags]
            counts.append(
                (len(known), (known == "autofluorescent").sum(), (known == "t_cell").sum())
            )
        spans = (f"{min(each)} to {max(each)}" for each in zip(*counts, strict=True))
        print(f"| `{method}` | {' | '.join(spans)} |")


if __name__ == "__main__":
    simulated()
    if COLON.exists():
        colon()
