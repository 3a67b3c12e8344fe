"""The default `autofluorescence` for two channels, in plain SciPy and scikit-image.

It is tests/steps/autofluorescence/reference.py as someone who minds speed would write it: the disc
by FFT in float32, and all rays of many seeds at once. The table is classified by tqdist's function,
which is plain NumPy. `python -m benchmarks.speed.plain_autofluorescence ARRAY FOLDER`.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from scipy.signal import fftconvolve
from skimage.morphology import skeletonize

from benchmarks.speed.plain_store import by_size, read, write
from tqdist.steps.autofluorescence import Autofluorescence

STEP, EIGHT = Autofluorescence(), np.ones((3, 3), bool)
TILE_PX, SEEDS_AT_ONCE = 964, 256


def main(array: Path, folder: Path) -> None:
    """Write the candidates, their table, what was removed and the cleaned image."""
    pixels = read(array)
    blurred = [_blur(plane, STEP.sigma_px) for plane in pixels]
    channels = [_objects(_niblack(plane)) for plane in blurred]
    candidates = _objects((channels[0] > 0) & (channels[1] > 0))
    table = _features(candidates, pixels)
    table["autofluorescent"] = flags = STEP.classify(table).autofluorescent
    bodies = np.r_[False, flags][candidates]
    real = np.zeros_like(bodies)
    for labels in channels:
        spared = np.arange(labels.max() + 1) > 0
        spared[labels[bodies]] = False
        real |= spared[labels]
    seeds, total = _seeds(bodies), blurred[0] + blurred[1]
    removed = [_with_glow(bodies, real, seeds, (own, total)) for own in blurred]
    for plane, mask in zip(pixels, removed, strict=True):
        plane[mask] = 0
    write(folder / "labels", candidates)
    write(folder / "removed", (removed[0] | removed[1]).view(np.uint8))
    write(folder / "cleaned", pixels)
    table.to_parquet(folder / "objects.parquet")


def _blur(plane: np.ndarray, sigma_px: float) -> np.ndarray:
    return ndi.gaussian_filter(plane, sigma_px, output=np.float32, mode="nearest")


def _niblack(blurred: np.ndarray) -> np.ndarray:
    """Work in tiles whose FFT has 1,024 points, which is faster than the whole image's."""
    radius = STEP.radius_px
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disc = (y**2 + x**2 <= radius**2 + 1).astype(np.float32)[None]
    padded, above = np.pad(blurred, radius, "edge"), np.empty(blurred.shape, bool)
    for top, left in product(*(range(0, side, TILE_PX - 2 * radius) for side in blurred.shape)):
        part = padded[top : top + TILE_PX, left : left + TILE_PX]
        mean, square = fftconvolve(np.stack([part, part**2]), disc / disc.sum(), "valid", (1, 2))
        core = np.s_[top : top + mean.shape[0], left : left + mean.shape[1]]
        above[core] = blurred[core] > mean + 0.2 * np.sqrt((square - mean**2).clip(min=0))
    return above


def _objects(mask: np.ndarray) -> np.ndarray:
    return by_size(ndi.label(mask, EIGHT)[0], STEP.min_area_px, STEP.max_area_px)


def _features(labels: np.ndarray, pixels: np.ndarray) -> pd.DataFrame:
    """Sum with `bincount`, which is many times faster than `regionprops`."""
    on = labels > 0
    ids = labels[on].astype(np.intp) - 1
    area = np.bincount(ids)

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(ids, values) / area

    def centred(plane: np.ndarray) -> np.ndarray:
        values = plane[on]
        return values - mean(values)[ids]

    y, x = np.nonzero(on)
    table = {"y_px": mean(y), "x_px": mean(x), "area_px": area}
    raw, smooth = [centred(plane) for plane in pixels], [centred(_blur(p, 1)) for p in pixels]
    for name, (one, other) in (("correlation", raw), ("smooth_correlation", smooth)):
        table[name] = mean(one * other) / np.sqrt(mean(one**2) * mean(other**2))
    for index, squares in enumerate(np.square(raw)):
        variance = mean(squares)
        table[f"sd_{index}"] = np.sqrt(variance * area / (area - 1))
        table[f"kurtosis_{index}"] = mean(squares**2) / variance**2
    return pd.DataFrame(table)


def _seeds(bodies: np.ndarray) -> np.ndarray:
    """Return the skeletons' ends, and every 20th step from them."""
    skeleton = np.pad(skeletonize(bodies), 1)
    left, width = skeleton.ravel(), skeleton.shape[1]
    around = np.add.outer([-width, 0, width], [-1, 0, 1]).ravel()
    places, found = np.flatnonzero(left), [np.empty(0, int)]
    front = places[left[places[:, None] + around].sum(axis=1) < 3]
    while len(places):
        step = 0
        while len(front):
            left[front] = False
            found += [front] * (step % 20 == 0)
            near = (front[:, None] + around).ravel()
            front, step = np.unique(near[left[near]]), step + 1
        places = places[left[places]]
        front = places[:1]  # A closed loop has no end.
    return np.column_stack(np.divmod(np.concatenate(found), width)) - 1


def _with_glow(
    bodies: np.ndarray, real: np.ndarray, seeds: np.ndarray, blurred: tuple[np.ndarray, ...]
) -> np.ndarray:
    turns = np.exp(1j * np.arccos(1 - 1 / 7200) * np.arange(1, 378))
    ends = np.arange(1, 61 + STEP.glow_px)[:, None] * turns
    offsets = np.floor([ends.imag, ends.real]).astype(int)
    marked, (height, width) = bodies.copy(), bodies.shape
    for first in range(0, len(seeds), SEEDS_AT_ONCE):
        some = seeds[first : first + SEEDS_AT_ONCE]
        (y0, x0), ray = some.repeat(len(turns), 0).T, np.tile(np.arange(len(turns)), len(some))
        last, counted, touched = y0 * width + x0, np.zeros(len(ray), "u1"), np.zeros(len(ray), bool)
        for down, across in zip(*offsets, strict=True):
            y, x = y0 + down[ray], x0 + across[ray]
            live = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            here = np.where(live, y * width + x, last)
            glow = ~bodies.take(here) & (here != last)
            counted, touched = counted + glow, touched | (glow & real.take(here))
            rises = np.any([plane.take(here) > plane.take(last) for plane in blurred], axis=0)
            live &= ~(glow & ((counted > STEP.glow_px) | ((counted > 3) & (touched | rises))))
            marked.put(here[live & glow], True)
            y0, x0, ray, last, counted, touched = (
                each[live] for each in (y0, x0, ray, here, counted, touched)
            )
    return marked


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
