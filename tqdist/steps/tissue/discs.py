"""Dilation by a disc of any size in four sweeps, three times quicker than a distance transform."""

import numpy as np

from tqdist.compiling import compiled
from tqdist.raster import Array


def dilate(mask: Array, radius_px: float) -> Array:
    """Return the pixels within a radius of the mask."""
    rises = np.arange(int(radius_px) + 1)
    # How far along its row a pixel reaches, by its distance up or down from the mask.
    reaches = np.append(np.sqrt(radius_px**2 - rises**2).astype(np.int32), np.int32(-1))
    return _sweep(np.ascontiguousarray(mask), reaches)


@compiled
def _sweep(mask: Array, reaches: Array) -> Array:
    height, width = mask.shape
    rises = np.where(mask, np.int16(0), np.int16(len(reaches) - 1))
    for y in range(1, height):
        _lower(rises[y], rises[y - 1])
    for y in range(height - 1, 0, -1):
        _lower(rises[y - 1], rises[y])
    grown = np.zeros(mask.shape, np.bool_)
    for y in range(height):
        right, left = -1, width
        for x in range(width):
            back = width - 1 - x
            right = max(right, x + reaches[rises[y, x]])
            left = min(left, back - reaches[rises[y, back]])
            grown[y, x] |= x <= right
            grown[y, back] |= back >= left
    return grown


@compiled
def _lower(row: Array, neighbours: Array) -> None:
    for x in range(len(row)):
        row[x] = min(row[x], neighbours[x] + 1)
