"""Gives each spot its pixels."""

from math import ceil

import numpy as np

from tqdist.raster import Array
from tqdist.steps.shared.distances import grow
from tqdist.steps.shared.filters import as_counts, blur, laplacian
from tqdist.steps.spots.peaks import fill_cleared

_RADIUS_SIGMAS = 2.5
_RIM_SHARE = 0.15


def outlines_reach_px(sigma_px: float) -> int:
    """Return how far a spot's pixels may lie from its peak."""
    return ceil(_RADIUS_SIGMAS * sigma_px)


def outline_spots(plane: Array, ys: Array, xs: Array, sigma_px: float) -> Array:
    """Return, on each spot, 1 + the flat index of its peak; else 0.

    A spot is the convex cap around its peak, out to about a third of its height. Touching spots
    part halfway between their peaks.
    """
    seeds = np.zeros(plane.shape, np.int64)
    if not len(ys):
        return seeds
    seeds[ys, xs] = ys * plane.shape[1] + xs + 1
    nearest = grow(seeds, _RADIUS_SIGMAS * sigma_px).ravel()
    cap = -laplacian(blur(fill_cleared(as_counts(plane)), sigma_px)).ravel()
    near = np.flatnonzero(nearest)
    near = near[cap[near] > _RIM_SHARE * cap[nearest[near] - 1]]
    seeds.ravel()[near] = nearest[near]
    return seeds
