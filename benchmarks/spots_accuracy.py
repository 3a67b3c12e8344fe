"""Accuracy of `spots` with its defaults: on two labelled images, on simulations, and on noise.

python benchmarks/spots_accuracy.py [SIDE_PX of the noise images]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from skimage import io

from tqdist.image import Image
from tqdist.steps.matching import Score, match_points
from tqdist.steps.spots import Spots
from tqdist.steps.spots.simulation import SpotField
from tqdist.tiles import Tiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "foci" / "spots"
SEEDS = range(100, 103)
FIELDS = {
    "150 spots, 10 noise SDs high": SpotField(),
    "3 spots": SpotField(count=3),
    "4 noise SDs high": SpotField(height=40, count=300),
    "crowded, 4 sigmas apart": SpotField(count=2500),
    "crowded, 3 sigmas apart": SpotField(count=5000, spacing_sigmas=3, height=300),
    "heights spread 30-fold": SpotField(height=600, spread=0.9, count=300),
    "sigma 0.7 px": SpotField(sigma_px=0.7, height=200),
    "sigma 5 px": SpotField(sigma_px=5, count=60, height=50),
    "among six times as many stray probes": SpotField(clutter=1500, height=400, count=250),
    "on mild texture": SpotField(texture=0.3, height=130, count=400),
    "on texture as high as the spots": SpotField(
        texture=0.7, height=200, count=500, background=200
    ),
}


def find(pixels: np.ndarray) -> pd.DataFrame:
    """Return the y and x of the spots."""
    return Spots().measure(Image.from_array(pixels), {}, Tiles()).objects[["y_px", "x_px"]]


def scores() -> Iterator[tuple[str, Score]]:
    """Yield each case's score, with spots matched within 3 px."""
    for name, pixels, labels in (
        ("smfish.png", io.imread(DATA / "smfish.png"), "smfish_points.csv"),
        ("smfish_tissue.tif", io.imread(DATA / "smfish_tissue.tif")[1], "smfish_tissue_dots.csv"),
    ):
        true = pd.read_csv(DATA / labels)[["y", "x"]]
        yield f"`{name}`", match_points(find(pixels), true, within=3).score
    for name, field in FIELDS.items():
        drawn = map(field.draw, SEEDS)
        found = (match_points(find(pixels), true, within=3).score for pixels, true in drawn)
        yield f"simulated: {name}", Score.pooled(found)


def noises(side_px: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield images without a spot."""
    rng, shape = np.random.default_rng(100), (side_px, side_px)
    wave = np.sin(np.arange(side_px) / 150) ** 2
    yield "Gaussian", rng.normal(100, 10, shape).astype(np.float32)
    yield "Poisson, mean 0.3", rng.poisson(0.3, shape).astype(np.uint16)
    yield "Poisson, mean 3", rng.poisson(3, shape).astype(np.uint16)
    yield "Poisson, uneven light", rng.poisson(5 + 500 * np.outer(wave, wave)).astype(np.uint16)
    yield "8-bit, SD 0.3", np.rint(rng.normal(10 + 4 * wave, 0.3, shape)).astype(np.uint8)
    yield "blurred", ndi.gaussian_filter(rng.normal(1000, 100, shape), 1).astype(np.uint16)
    kept = ndi.gaussian_filter(rng.normal(size=shape), 5) < 0.04
    yield "a quarter cleared to zero", (rng.poisson(200, shape) * kept).astype(np.uint16)


def main(side_px: int = 2048) -> None:
    """Print the two tables."""
    print("| image | spots | precision | recall | F1 |\n|---|---|---|---|---|")
    for name, score in scores():
        figures = " | ".join(f"{each:.3f}" for each in (score.precision, score.recall, score.f1))
        print(f"| {name} | {score.true} | {figures} |")
    print(f"\n| noise, {side_px} px square | spots found |\n|---|---|")
    for name, pixels in noises(side_px):
        print(f"| {name} | {len(find(pixels))} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
