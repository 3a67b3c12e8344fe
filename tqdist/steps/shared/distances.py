"""Euclidean distances up to a limit, in whole numbers so that ties fall alike in every tile."""

import numba
import numpy as np

from tqdist.raster import Array


def depth_px(mask: Array, limit_px: int) -> Array:
    """Return each pixel's distance to the nearest one outside a mask, capped at `limit_px`."""
    return np.asarray(np.sqrt(_nearest(~mask, limit_px)[0], dtype=np.float32))


def grow(labels: Array, distance_px: float) -> Array:
    """Give each background pixel the id of the nearest object within `distance_px`."""
    squared, ids = _nearest(labels, int(distance_px) + 1)
    return np.where(squared <= distance_px**2, ids, 0)


@numba.njit(nogil=True, cache=True)
def _nearest(labels: Array, limit_px: int) -> tuple[Array, Array]:
    """Return the squared distance to the nearest non-zero pixel, capped, and its value."""
    height, width = labels.shape
    gaps = np.where(labels != 0, np.int32(0), np.int32(limit_px))
    ids = labels.copy()
    for step in (1, -1):
        for y in range(1, height) if step == 1 else range(height - 2, -1, -1):
            for x in range(width):
                if gaps[y - step, x] + 1 < gaps[y, x]:
                    gaps[y, x], ids[y, x] = gaps[y - step, x] + 1, ids[y - step, x]
    for y in range(height):
        squared, column_ids = gaps[y] ** 2, ids[y].copy()
        for x in range(width):
            best, offset = squared[x], 1
            while offset**2 < best:
                for u in (x - offset, x + offset):
                    if 0 <= u < width and squared[u] + offset**2 < best:
                        best, ids[y, x] = squared[u] + offset**2, column_ids[u]
                offset += 1
            gaps[y, x] = best
    return gaps, ids
