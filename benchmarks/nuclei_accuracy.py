"""Accuracy of `nuclei` on the 2018 Data Science Bowl images, beside the paper's and a plain method.

python benchmarks/nuclei_accuracy.py [test|train|simulated]
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from scipy import ndimage as ndi
from skimage import feature, filters, io, segmentation

from tqdist.image import Image
from tqdist.steps.matching import Score, match_labels
from tqdist.steps.nuclei import Nuclei
from tqdist.steps.nuclei.simulate import simulate_tissue
from tqdist.tiles import Tiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "nuclei"


def with_step(step: Nuclei, pixels: np.ndarray) -> np.ndarray:
    """Return the step's labels. Its time includes growing and measuring the cells."""
    return Tiles().load(step.measure(Image.from_array(pixels), {}, Tiles()).labels)


def with_scikit_image(pixels: np.ndarray) -> np.ndarray:
    """Return the usual recipe's labels: Otsu, then a watershed on the distance map."""
    smooth = ndi.gaussian_filter(pixels.astype(float), 1)
    mask = ndi.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
    pieces = ndi.label(mask)[0]
    mask &= np.bincount(pieces.ravel())[pieces] >= 15
    depth = ndi.distance_transform_edt(mask)
    peaks = feature.peak_local_max(
        depth, min_distance=7, labels=pieces * mask, exclude_border=False
    )
    seeds = np.zeros(mask.shape, int)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, seeds, mask=mask)


METHODS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "`nuclei`": partial(with_step, Nuclei()),
    "`nuclei`, `method: watershed`": partial(with_step, Nuclei(method="watershed")),
    "`nuclei`, `method: paper`": partial(with_step, Nuclei(method="paper")),
    "Otsu and watershed in scikit-image": with_scikit_image,
}


def labelled(split: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return real images and their labels, or packed tissue from a seed not used in training."""
    if split == "simulated":
        rng = np.random.default_rng(2024)
        sections = [simulate_tissue(rng, 256, rng.uniform(9, 24)) for _ in range(30)]
        return [rng.poisson(10 + 200 * each[0]) for each in sections], [
            each[1] for each in sections
        ]
    paths = sorted((DATA / split / "images").glob("*.png"))
    truths = [io.imread(DATA / split / "labels" / path.name) for path in paths]
    return [io.imread(path) for path in paths], truths


def main(split: str = "test") -> None:
    """Print one row for each method, with counts pooled over the images."""
    images, truths = labelled(split)
    print("| method | precision | recall | F1 at IoU 0.5 | F1 at IoU 0.7 | CPU s |")
    print("|---|---|---|---|---|---|")
    for name, method in METHODS.items():
        method(images[0])  # Compiles the kernels.
        start = process_time()
        found = list(map(method, images))
        cpu_s = process_time() - start
        loose, strict = (
            Score.pooled(each.score for each in map(partial(match_labels, iou=iou), found, truths))
            for iou in (0.5, 0.7)
        )
        figures = (loose.precision, loose.recall, loose.f1, strict.f1)
        print(f"| {name} | {' | '.join(f'{each:.3f}' for each in figures)} | {cpu_s:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
