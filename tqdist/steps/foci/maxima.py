"""Extended maxima without reconstruction: a flood from each peak, of bounded reach.

A peak's prominence is how far one must descend from it to reach a higher pixel, or to get
`reach_px` away. The extended maxima for h are the caps, h deep, of the peaks more prominent than
h. So they are those of the usual transform, less any that stretch beyond the reach.
"""

from typing import NamedTuple

import cv2
import numpy as np

from tqdist.compiling import compiled, compiled_with
from tqdist.raster import Array


class Caps(NamedTuple):
    """Extended maxima, in raster order of their peaks."""

    labels: Array
    """1 + each one's index on its pixels, and 0 elsewhere."""
    peaks: Array
    """(cap, 2) y and x."""
    shifts: Array
    """From each peak to its cap's centre. A tile's origin cannot change how these round."""


def maxima_reach_px(reach_px: int) -> int:
    """Return how far the functions here look from a peak."""
    return reach_px + 1


def prominences(plane: Array, reach_px: int, where: Array) -> Array:
    """Return those of the local maxima of a float32 (y, x) plane that lie on a mask."""
    ys, xs = _local_maxima(plane)
    return _falls(np.ascontiguousarray(plane), ys[where[ys, xs]], xs[where[ys, xs]], reach_px)


def extended_maxima(plane: Array, h: float, reach_px: int) -> Caps:
    """Return the caps of the local maxima whose prominence is above h."""
    return Caps(*_caps(np.ascontiguousarray(plane), *_local_maxima(plane), reach_px, float(h)))


def _local_maxima(plane: Array) -> tuple[Array, Array]:
    """Return their y and x. Of equal pixels, the first in raster order counts as the higher."""
    around = cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=-np.inf)
    return np.divmod(np.flatnonzero(_is_highest(around)), plane.shape[1])


@compiled
def _is_highest(around: Array) -> Array:
    highest = np.empty((around.shape[0] - 2, around.shape[1] - 2), np.bool_)
    for y in range(len(highest)):
        above, row, below, result = around[y], around[y + 1], around[y + 2], highest[y]
        for x in range(len(result)):
            earlier = max(above[x], above[x + 1], above[x + 2], row[x])
            later = max(row[x + 2], below[x], below[x + 1], below[x + 2])
            result[x] = (row[x + 1] > earlier) & (row[x + 1] >= later)
    return highest


@compiled
def _caps(plane: Array, ys: Array, xs: Array, reach: int, h: float) -> tuple[Array, Array, Array]:
    """Spread from each peak over what lies within h of it. Keep it if that ends unbeaten."""
    (height, width), count = plane.shape, 0
    labels, seen = np.zeros(plane.shape, np.int32), np.full(plane.shape, -1, np.int32)
    peaks, shifts = np.empty((len(ys), 2), np.int64), np.empty((len(ys), 2))
    rows, columns = np.empty((2, (2 * reach + 3) ** 2), np.int64)
    for index in range(len(ys)):
        y0, x0 = ys[index], xs[index]
        top, rows[0], columns[0], seen[y0, x0] = np.float64(plane[y0, x0]), y0, x0, index
        done, size, is_beaten = 0, 1, False
        while done < size and not is_beaten:
            for y in range(max(rows[done] - 1, 0), min(rows[done] + 2, height)):
                for x in range(max(columns[done] - 1, 0), min(columns[done] + 2, width)):
                    if seen[y, x] != index and top - plane[y, x] <= h:
                        is_beaten |= _ends(plane[y, x], top, y - y0, x - x0, reach)
                        rows[size], columns[size], seen[y, x], size = y, x, index, size + 1
            done += 1
        if not is_beaten and size < plane.size:
            peaks[count] = y0, x0
            shifts[count] = (rows[:size] - y0).mean(), (columns[:size] - x0).mean()
            count += 1
            for at in range(size):
                labels[rows[at], columns[at]] = count
    return labels, peaks[:count], shifts[:count]


@compiled
def _falls(plane: Array, ys: Array, xs: Array, reach: int) -> Array:
    """Take the highest neighbour again and again, and return how low each flood had to go."""
    (height, width), values = plane.shape, plane.ravel()
    falls, seen = np.zeros(len(ys)), np.full(plane.size, -1, np.int32)
    places, levels = np.empty((2 * reach + 3) ** 2, np.int64), np.empty((2 * reach + 3) ** 2)
    for index in range(len(ys)):
        start = ys[index] * width + xs[index]
        top = lowest = np.float64(values[start])
        size, seen[start] = _push(places, levels, 0, start, top), index
        while size:
            (y, x), level = divmod(places[0], width), levels[0]
            size, lowest = _pop(places, levels, size), min(lowest, level)
            if _ends(level, top, y - ys[index], x - xs[index], reach):
                break
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for near in range(row * width + max(x - 1, 0), row * width + min(x + 2, width)):
                    if seen[near] != index:
                        size, seen[near] = _push(places, levels, size, near, values[near]), index
        falls[index] = top - lowest
    return falls


@compiled_with(inline="always")
def _ends(level: float, top: float, dy: int, dx: int, reach: int) -> bool:
    """Say whether a pixel is higher than the peak, or is out of its reach."""
    is_earlier = dy < 0 or (dy == 0 and dx < 0)
    return level > top or (level == top and is_earlier) or dy * dy + dx * dx > reach * reach


@compiled_with(inline="always")
def _push(places: Array, levels: Array, size: int, place: int, level: float) -> int:
    """Add to a heap whose highest level comes first."""
    at = size
    while at and levels[(at - 1) >> 1] < level:
        parent = (at - 1) >> 1
        places[at], levels[at], at = places[parent], levels[parent], parent
    places[at], levels[at] = place, level
    return size + 1


@compiled_with(inline="always")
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
