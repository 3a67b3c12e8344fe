"""A watershed whose answer at a pixel depends only on the pixels within a stated reach.

Flooding from seeds cannot be cut into tiles: one far seed may claim a whole ridge, and ties go to
whichever pixel was queued first. Here each pixel climbs to its own summit instead, and of two equal
pixels the first in raster order counts as the higher.
"""

import heapq

import numpy as np

from tqdist.compiling import compiled, compiled_with
from tqdist.raster import Array

_OFF = np.iinfo(np.int16).min


def watershed_reach_px(climb_px: int, merge_px: int) -> int:
    """Return how far `watershed` looks from a pixel."""
    return climb_px + merge_px + 1


def watershed(relief: Array, *, dip: float, climb_px: int, merge_px: int) -> Array:
    """Return, for each pixel of positive relief, 1 + the flat index of its seed; else 0.

    A summit is a seed unless higher ground within `merge_px` can be reached without dropping by
    `dip`. A pixel whose way up strays more than `climb_px` along y or x gets no seed.
    """
    seeds = np.zeros(relief.shape, np.int64)
    _climb(_ways_up(relief, float(dip), merge_px), climb_px, seeds)
    return seeds


@compiled
def _ways_up(relief: Array, dip: float, merge_px: int) -> Array:
    """Return the y and x step that each pixel takes: none from a seed, `_OFF` off the relief."""
    height, width = relief.shape
    ways = np.full((height, width, 2), _OFF, np.int16)
    visitor = np.full((height, width), -1, np.int64)
    for y in range(height):
        for x in range(width):
            if relief[y, x] > 0:
                v, u = _steepest_neighbour(relief, y, x)
                if v == y and u == x:
                    v, u = _higher_ground(relief, y, x, dip, merge_px, visitor)
                ways[y, x, 0], ways[y, x, 1] = v - y, u - x
    return ways


@compiled_with(inline="always")
def _steepest_neighbour(relief: Array, y: int, x: int) -> tuple[int, int]:
    best, steepest = (y, x), -1.0
    for v in range(max(y - 1, 0), min(y + 2, relief.shape[0])):
        for u in range(max(x - 1, 0), min(x + 2, relief.shape[1])):
            slope = (relief[v, u] - relief[y, x]) * (1.0 if v == y or u == x else 0.5**0.5)
            if slope > steepest and (slope > 0 or (slope == 0 and (v, u) < (y, x))):
                best, steepest = (v, u), slope
    return best


@compiled
def _higher_ground(
    relief: Array, y: int, x: int, dip: float, merge_px: int, visitor: Array
) -> tuple[int, int]:
    """Return the higher pixel that a summit reaches over its highest pass, or the summit."""
    summit, name = (-relief[y, x], y, x), y * relief.shape[1] + x
    lowest = max(relief[y, x] - dip, 0)
    front = [summit]
    while front:
        highest = heapq.heappop(front)
        _, row, column = highest
        if highest < summit:
            return row, column
        for v in range(max(row - 1, y - merge_px, 0), min(row + 2, y + merge_px + 1, len(relief))):
            for u in range(max(column - 1, 0), min(column + 2, relief.shape[1])):
                if abs(u - x) <= merge_px and visitor[v, u] != name and relief[v, u] > lowest:
                    visitor[v, u] = name
                    heapq.heappush(front, (-relief[v, u], v, u))
    return y, x


@compiled
def _climb(ways: Array, climb_px: int, seeds: Array) -> None:
    height, width = seeds.shape
    for y in range(height):
        for x in range(width):
            v, u = y, x
            while abs(v - y) <= climb_px and abs(u - x) <= climb_px:
                down, across = ways[v, u, 0], ways[v, u, 1]
                if down == 0 and across == 0:
                    seeds[y, x] = v * width + u + 1
                if down == _OFF or seeds[y, x]:
                    break
                v, u = v + down, u + across
