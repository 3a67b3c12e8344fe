"""Each channel's foreground: a Gaussian blur, then Niblack's threshold over a disc.

The disc's sums are exact integers. With floats, a flat region would be split by rounding errors
that differ from tile to tile.
"""

from math import isqrt
from typing import NamedTuple

import numpy as np

from tqdist.compiling import compiled, unsigned
from tqdist.raster import Array
from tqdist.steps.autofluorescence.levels import Scale, blur, blur_reach_px

NIBLACK_WEIGHT = 0.2
_STRIP_PX = 1100  # So that a strip's tables stay in the CPU's cache.
_ALONG, _DOWN = 0, 1


class _Disc(NamedTuple):
    """ImageJ's disc, as the square within it and the lines that cap that square on four sides."""

    radius: int
    inner: int
    """Half the square's side."""
    halves: Array
    """Half the length of each line of a cap, from the square outwards."""
    area: int

    @classmethod
    def of(cls, radius_px: int) -> "_Disc":
        halves = np.array([isqrt(radius_px**2 + 1 - y**2) for y in range(radius_px + 1)])
        inner = isqrt((radius_px**2 + 1) // 2)
        area = (2 * inner + 1) ** 2 + 4 * int(np.sum(2 * halves[inner + 1 :] + 1))
        return cls(radius_px, inner, halves[inner + 1 :], area)


def foreground_reach_px(sigma_px: float, radius_px: int) -> int:
    """Return how far `foreground` looks from a pixel."""
    return blur_reach_px(sigma_px) + radius_px


def foreground(plane: Array, *, scale: Scale, sigma_px: float, radius_px: int) -> Array:
    """Return where the blurred plane exceeds its disc's mean by 0.2 standard deviations."""
    levels, disc = blur(plane, scale, sigma_px), _Disc.of(radius_px)
    is_narrow = disc.area * int(max(levels.max(), -levels.min())) < 2**31  # Twice as fast to add.
    above = np.empty(plane.shape, bool)
    for left in range(0, plane.shape[1], _STRIP_PX):
        shape = (2, 2 * radius_px + 2, min(_STRIP_PX, plane.shape[1] - left) + 2 * radius_px + 1)
        tables = np.zeros(shape, np.int32 if is_narrow else np.int64), np.zeros(shape, np.int64)
        _threshold(levels, left, disc, *tables, above)
    return above


@compiled
def _threshold(
    levels: Array, left: int, disc: _Disc, table: Array, squares: Array, above: Array
) -> None:
    """Threshold a strip, by running sums of its levels and their squares along rows and columns.

    The tables hold only the rows that one disc spans. They may overflow: their differences are
    still exact.
    """
    height, radius = len(levels), disc.radius
    line = np.empty(table.shape[2] - 1, np.int32)
    sums, sums_of_squares = _no_sums(table, radius), _no_sums(squares, radius)
    for y in range(-2 * radius, height):
        _copy_clamped(levels[min(max(y + radius, 0), height - 1)], left - radius, line)
        _extend(table, squares, line, y + radius)
        _sum_discs(table, disc, y, sums)
        _sum_discs(squares, disc, y, sums_of_squares)
        if y >= 0:
            _decide(levels[y, left:], sums[1], sums_of_squares[1], disc.area, above[y, left:])


@compiled
def _no_sums(table: Array, radius: int) -> Array:
    """Return rows for the sums over the square, and over the whole disc."""
    return np.zeros((2, table.shape[2] - 2 * radius - 1), table.dtype)


@compiled
def _copy_clamped(row: Array, first: int, line: Array) -> None:
    start, stop = max(-first, 0), min(len(row) - first, len(line))
    line[:start], line[stop:] = row[0], row[-1]
    for x in range(start, stop):
        line[unsigned(x)] = row[unsigned(first + x)]


@compiled
def _extend(table: Array, squares: Array, line: Array, y: int) -> None:
    """Add a row: its sums up to each column, and each column's sum down to it."""
    new, last = y % table.shape[1], (y - 1) % table.shape[1]
    total = total_squares = np.int64(0)
    for x in range(len(line)):
        level = np.int64(line[x])
        total, total_squares = total + level, total_squares + level * level
        table[_ALONG, new, x + 1], squares[_ALONG, new, x + 1] = total, total_squares
    for x in range(len(line)):
        table[_DOWN, new, x] = table[_DOWN, last, x] + line[x]
        squares[_DOWN, new, x] = squares[_DOWN, last, x] + np.int64(line[x]) * line[x]


@compiled
def _sum_discs(table: Array, disc: _Disc, y: int, sums: Array) -> None:
    """Move the square down to row `y`, and add the caps to it."""
    (_, held, stride), values, square, whole = table.shape, table.ravel(), sums[0], sums[1]
    first = y % held

    def at(kind: int, down: int, across: int) -> np.uint64:
        row = first + down
        row += held if row < 0 else -held if row >= held else 0
        return unsigned((kind * held + row) * stride + disc.radius + across)

    side = disc.inner
    a, b = at(_ALONG, side, side + 1), at(_ALONG, side, -side)
    c, d = at(_ALONG, -side - 1, side + 1), at(_ALONG, -side - 1, -side)
    for x in range(unsigned(len(whole))):
        square[x] += values[a + x] - values[b + x] - values[c + x] + values[d + x]
        whole[x] = square[x]
    for line in range(len(disc.halves) if y >= 0 else 0):
        far, half = side + 1 + line, disc.halves[line]
        a, b = at(_ALONG, -far, half + 1), at(_ALONG, -far, -half)
        c, d = at(_ALONG, far, half + 1), at(_ALONG, far, -half)
        e, f = at(_DOWN, half, -far), at(_DOWN, -half - 1, -far)
        g, h = at(_DOWN, half, far), at(_DOWN, -half - 1, far)
        for x in range(unsigned(len(whole))):
            rows = values[a + x] - values[b + x] + values[c + x] - values[d + x]
            whole[x] += rows + values[e + x] - values[f + x] + values[g + x] - values[h + x]


@compiled
def _decide(levels: Array, sums: Array, sums_of_squares: Array, area: int, above: Array) -> None:
    for x in range(len(sums)):
        excess = area * float(levels[x]) - float(sums[x])
        spread = area * float(sums_of_squares[x]) - float(sums[x]) ** 2
        above[x] = (excess > 0) & (excess**2 > NIBLACK_WEIGHT**2 * spread)
