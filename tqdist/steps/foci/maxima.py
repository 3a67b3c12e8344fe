"""Extended maxima without reconstruction: a flood from each peak, of bounded reach.

A peak's prominence is how far one must descend from it to reach a higher pixel, or to get
`reach_px` away. The extended maxima for h are the caps, h deep, of the peaks more prominent than
h. So they are those of the usual transform, less any that stretch beyond the reach.
"""

from typing import NamedTuple

import numba
import numpy as np

from tqdist.raster import Array


class Peaks(NamedTuple):
    """Local maxima in raster order. Of equal pixels, the first counts as the higher."""

    y: Array
    x: Array
    prominence: Array


def maxima_reach_px(reach_px: int) -> int:
    """Return how far the functions here look from a peak."""
    return reach_px + 1


def find_peaks(plane: Array, reach_px: int, h: float = 0) -> Peaks:
    """Return the local maxima of a float32 (y, x) plane whose prominence is above h."""
    around = np.pad(plane, 1, constant_values=-np.inf)
    highest = np.ones(plane.shape, bool)
    for place in (0, 1, 2, 3, 5, 6, 7, 8):
        neighbour = around[place // 3 :, place % 3 :][: plane.shape[0], : plane.shape[1]]
        highest &= plane > neighbour if place < 4 else plane >= neighbour
    y, x = np.nonzero(highest)
    prominence = _flood(np.ascontiguousarray(plane), y, x, reach_px, np.inf)[0]
    return Peaks(*(each[prominence > h] for each in (y, x, prominence)))


def extended_maxima(plane: Array, peaks: Peaks, h: float, reach_px: int) -> Array:
    """Return 1 + each peak's index on its cap, and 0 elsewhere, given the peaks above h."""
    return _flood(np.ascontiguousarray(plane), peaks.y, peaks.x, reach_px, float(h))[1]


@numba.njit(nogil=True, cache=True)
def _flood(plane: Array, ys: Array, xs: Array, reach: int, depth: float) -> tuple[Array, Array]:
    """Take the highest neighbour again and again. Return each flood's fall, and its pixels."""
    (height, width), values = plane.shape, plane.ravel()
    falls, caps = np.zeros(len(ys)), np.zeros(plane.shape, np.int32)
    seen = np.full(plane.size, -1, np.int32)
    places, levels = np.empty((2 * reach + 3) ** 2, np.int64), np.empty((2 * reach + 3) ** 2)
    for index in range(len(ys)):
        start = ys[index] * width + xs[index]
        top = lowest = np.float64(values[start])
        size, seen[start] = _push(places, levels, 0, start, top), index
        while size and top - levels[0] <= depth:
            place, level = places[0], levels[0]
            size, lowest = _pop(places, levels, size), min(lowest, level)
            y, x = divmod(place, width)
            beyond = (y - ys[index]) ** 2 + (x - xs[index]) ** 2 > reach**2
            if beyond or level > top or (level == top and place < start):
                break
            caps[y, x] = index + 1
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for near in range(row * width + max(x - 1, 0), row * width + min(x + 2, width)):
                    if seen[near] != index:
                        size, seen[near] = _push(places, levels, size, near, values[near]), index
        falls[index] = top - lowest
    return falls, caps


@numba.njit(nogil=True, cache=True, inline="always")
def _push(places: Array, levels: Array, size: int, place: int, level: float) -> int:
    """Add to a heap whose highest level comes first."""
    at = size
    while at and levels[(at - 1) >> 1] < level:
        parent = (at - 1) >> 1
        places[at], levels[at], at = places[parent], levels[parent], parent
    places[at], levels[at] = place, level
    return size + 1


@numba.njit(nogil=True, cache=True, inline="always")
def _pop(places: Array, levels: Array, size: int) -> int:
    last, at = size - 1, 0
    while 2 * at + 1 < last:
        child = 2 * at + 1
        child += levels[child + 1] > levels[child]
        if levels[child] <= levels[last]:
            break
        places[at], levels[at], at = places[child], levels[child], child
    places[at], levels[at] = places[last], levels[last]
    return last
