"""Finds how wide an image's spots are."""

from collections.abc import Sequence

import numpy as np

from tqdist.raster import Array
from tqdist.steps.spots.filters import as_counts
from tqdist.steps.spots.peaks import curvatures, fill_cleared, find_peaks
from tqdist.steps.spots.threshold import choose_thresholds, merged, tally

USUAL_SIGMA_PX = 1.5
_PROBES_PX = (1.2, 2.2, 4.0)
_SIGMAS_PX = 2 ** (np.arange(9) / 3)
_ENOUGH_SPOTS = 5


def fit_sigma_px(samples: Sequence[Array]) -> float:
    """Return the filter width, from 1 to about 6 px, that suits the spots in some (y, x) planes.

    Spots are sought at a fine scale first, so that cells are not taken for them.
    """
    found: list[tuple[Array, Array, Array]] = []
    for probe_px in _PROBES_PX:
        found = max(found, _spots(samples, probe_px), key=_count)
        if _count(found) >= _ENOUGH_SPOTS:
            break
    if not found:
        return USUAL_SIGMA_PX
    widths = np.concatenate([_widths_px(*each) for each in found])
    low, high = np.percentile(widths, [25, 75], method="nearest")
    # A filter a little finer than the spots parts neighbours better, at almost no cost in noise.
    return round(max(1.0, 0.9 * float(widths[(low <= widths) & (widths <= high)].mean())), 1)


def _spots(samples: Sequence[Array], sigma_px: float) -> list[tuple[Array, Array, Array]]:
    """Return each sample that has spots, with their y and x."""
    if not samples:
        return []
    peaks = [find_peaks(sample, sigma_px) for sample in samples]
    area_px = sum(sample.size for sample in samples)
    thresholds = choose_thresholds(merged(map(tally, peaks)), area_px, sigma_px)
    return [
        (sample, spots["y_px"].to_numpy(), spots["x_px"].to_numpy())
        for sample, spots in zip(samples, map(thresholds.passed, peaks), strict=True)
        if len(spots)
    ]


def _count(found: list[tuple[Array, Array, Array]]) -> int:
    return sum(len(ys) for _, ys, _ in found)


def _widths_px(sample: Array, ys: Array, xs: Array) -> Array:
    """Return the scale at which each spot's curvature first peaks, which is its sigma."""
    counts = fill_cleared(as_counts(sample))
    heights = np.stack([np.add(*curvatures(counts, float(each)))[ys, xs] for each in _SIGMAS_PX])
    falling = np.diff(heights, axis=0, append=-np.inf) < 0
    return np.asarray(_SIGMAS_PX[falling.argmax(axis=0)])
