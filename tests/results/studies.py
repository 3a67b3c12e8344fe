"""Small scans, and steps whose results a test dictates."""

import numpy as np
from scipy import ndimage as ndi

import tqdist
from tqdist.steps import Result, Step
from tqdist.steps.simulation import write_scan

SPOTS = {"objects": {"channel": "CD3", "threshold": 400}}
GIVEN = {}
"""What `Given` returns, by image."""


def spotty(seed, shape=(300, 270), count=40):
    """Two channels of noise, the second with spots of many sizes."""
    random = np.random.default_rng(seed)
    light = np.zeros(shape)
    light[tuple(random.integers(0, shape, (count, 2)).T)] = random.uniform(2e4, 9e4, count)
    return random.poisson([np.full(shape, 200), 100 + ndi.gaussian_filter(light, 2)]).astype("u2")


def write_spots(path, seed, names=("DAPI", "CD3"), **details):
    write_scan(path, spotty(seed, **details), channel_names=names, pixel_size_um=0.5)


class Given(Step):
    """Returns what a test put in GIVEN."""

    kind = "given"
    setting: int = 0
    group_by: str | None = None

    def measure(self, image, results, tiles):
        return GIVEN[image.info.name]


def store_of(store, results, shape=(8, 8), recipe=None, **options):
    """Make a store whose images have these results, or these rows of totals, by name."""
    scans = store.with_suffix(".scans")
    GIVEN.clear()
    for name, result in results.items():
        GIVEN[name] = result if isinstance(result, Result) else Result(result)
        pixels = np.zeros((1, *shape), np.uint8)
        write_scan(scans / f"{name}.ome.tif", pixels, channel_names=["DAPI"], pixel_size_um=0.5)
    return tqdist.run(recipe or [Given()], scans, store, workers=1, **options)


def density(count, area_um2=1e6, **keys):
    return {**keys, "count": count, "area_um2": area_um2, "cells_per_mm2": 1e6 * count / area_um2}
