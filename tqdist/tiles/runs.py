"""Objects as runs: rows of (y, x0, x1), in raster order, with `x1` excluded.

Work on runs grows with the objects' outlines, and not with the area of the tile.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tqdist.compiling import compiled, frozen, unsigned
from tqdist.raster import Array, Window

_STRIDE_PX = 64


class Extents(NamedTuple):
    """Where each of some pieces lies in its tile."""

    area: Array
    y_sum: Array
    x_sum: Array
    first_x: Array
    """The column of its first pixel, whose row is `y0`."""
    y0: Array
    y1: Array
    x0: Array
    x1: Array

    def at_edge(self, shape: tuple[int, ...]) -> Array:
        """Return which ones touch the edge of a tile of this shape."""
        near, far = (self.y0 == 0) | (self.x0 == 0), (self.y1 == shape[0]) | (self.x1 == shape[1])
        return np.asarray(near | far)

    def firsts(self, core: Window, width: int) -> Array:
        """Return where each one's first pixel comes in the raster order of an image so wide."""
        return np.asarray((self.y0 + core.y0) * width + self.first_x + core.x0)


def find_runs(ids: Array) -> Array:
    """Return the runs of one value, other than 0, in a (y, x) array of integers."""
    return _find(_bits(frozen(ids))) if ids.size else np.empty((0, 3), np.int32)


def find_pieces(ids: Array) -> tuple[Array, Array, Array]:
    """Return an array's runs, the piece of each, and the id of each piece, in raster order."""
    if ids.dtype.kind == "f":  # Some tools save ids as floats, with NaN or -0.0 for background.
        ids = np.nan_to_num(ids).astype(np.int64)
    runs = find_runs(ids)
    pieces, distinct = pd.factorize(frozen(ids[runs[:, 0], runs[:, 1]]))
    return runs, pieces.astype(np.int32), distinct


def paint(
    runs: Array, pieces: Array, values: Array, canvas: Array, corner: tuple[int, int] = (0, 0)
) -> None:
    """Draw each run in its piece's value, on a canvas whose first pixel lies at `corner`."""
    _paint(frozen(runs), frozen(pieces), _bits(frozen(values)), _bits(canvas), corner)


def pixels_by_piece(runs: Array, pieces: Array, areas: Array, plane: Array) -> Array:
    """Return the values of a (y, x) plane's pixels, one piece after another."""
    plane = frozen(plane)
    values = np.empty(areas.sum(), plane.dtype)
    _gather(frozen(runs), frozen(pieces), _bits(plane), areas.cumsum() - areas, _bits(values))
    return values


@compiled
def connect(runs: Array, diagonally: bool) -> Array:
    """Return each run's connected piece, counted from 0 in raster order."""
    parent, above = np.arange(len(runs), dtype=np.int32), 0
    for run in range(len(runs)):
        y, x0, x1 = runs[run, 0], runs[run, 1] - diagonally, runs[run, 2] + diagonally
        while runs[above, 0] < y - 1 or (runs[above, 0] == y - 1 and runs[above, 2] <= x0):
            above += 1
        other, root = above, run
        while runs[other, 0] < y and runs[other, 1] < x1:
            found = other
            while parent[found] != found:
                parent[found] = parent[parent[found]]
                found = parent[found]
            parent[max(root, found)] = min(root, found)
            other, root = other + 1, min(root, found)
    count = 0
    for run in range(len(runs)):  # A parent comes before its child, and so is already numbered.
        is_first = parent[run] == run
        parent[run] = count if is_first else parent[parent[run]]
        count += is_first
    return parent


def extents(runs: Array, pieces: Array) -> Extents:
    """Return the extents of pieces, which are counted from 0, given each run's."""
    return Extents(*_extents(frozen(runs), frozen(pieces), int(pieces.max(initial=-1)) + 1).T)


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


@compiled
def _find(ids: Array) -> Array:
    runs, edges = np.empty((0, 3), np.int32), np.zeros(ids.shape[1] + 1, np.int32)
    done = 0
    for y in range(len(ids)):
        count = _changes(ids[y], edges)
        if done + count > len(runs):
            runs = np.concatenate((runs, np.empty((len(runs) + count, 3), np.int32)))
        for edge in range(count):
            runs[done, 0], runs[done, 1], runs[done, 2] = y, edges[edge], edges[edge + 1]
            done += ids[y, edges[edge]] != 0
    return runs[:done]


@compiled
def _changes(row: Array, edges: Array) -> int:
    """Fill `edges` with where each stretch of one value starts, then the end. Return how many."""
    count = 1
    for start in range(1, len(row), _STRIDE_PX):
        stop, changes = min(start + _STRIDE_PX, len(row)), False
        for x in range(start, stop):
            changes |= row[unsigned(x)] != row[unsigned(x - 1)]
        for x in range(start, stop if changes else start):
            edges[unsigned(count)] = x
            count += row[unsigned(x)] != row[unsigned(x - 1)]
    edges[count] = len(row)
    return count


@compiled
def _paint(
    runs: Array, pieces: Array, values: Array, canvas: Array, corner: tuple[int, int]
) -> None:
    top, left = corner
    for run in range(len(runs)):
        y, value = runs[run, 0] - top, values[pieces[run]]
        if value and 0 <= y < len(canvas):
            for x in range(max(runs[run, 1] - left, 0), min(runs[run, 2] - left, canvas.shape[1])):
                canvas[unsigned(y), unsigned(x)] = value


@compiled
def _gather(runs: Array, pieces: Array, plane: Array, starts: Array, values: Array) -> None:
    for run in range(len(runs)):
        y, x0, x1, start = runs[run, 0], runs[run, 1], runs[run, 2], starts[pieces[run]]
        for x in range(x1 - x0):
            values[unsigned(start + x)] = plane[unsigned(y), unsigned(x0 + x)]
        starts[pieces[run]] += x1 - x0


@compiled
def _extents(runs: Array, pieces: Array, count: int) -> Array:
    found = np.zeros((count, 8), np.int64)
    area, y_sum, x_sum, first_x, top, bottom, left, right = 0, 1, 2, 3, 4, 5, 6, 7
    for run in range(len(runs)):
        y, x0, x1 = np.int64(runs[run, 0]), np.int64(runs[run, 1]), np.int64(runs[run, 2])
        own = found[pieces[run]]
        if own[area] == 0:
            own[first_x], own[top], own[left] = x0, y, x0
        own[area] += x1 - x0
        own[y_sum] += (x1 - x0) * y
        own[x_sum] += (x1 - x0) * (x0 + x1 - 1) // 2
        own[bottom], own[left], own[right] = y + 1, min(own[left], x0), max(own[right], x1)
    return found
