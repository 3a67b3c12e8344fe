"""Each channel's foreground: a Gaussian blur, then Niblack's threshold over a disc.

The disc's sums are exact integers. With floats, a flat region would be split by rounding errors
that differ from tile to tile. The spread within the disc lies between that of the square inside it
and that of the square around it. Those are cheap, and decide all but about 3% of the pixels.
"""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from tqdist.compiling import compiled, unsigned
from tqdist.raster import Array
from tqdist.steps.autofluorescence.levels import Scale, blur, blur_reach_px

NIBLACK_WEIGHT = 0.2
_STRIP_PX = 1100  # So that a strip's tables stay in the CPU's cache.
_ALONG, _DOWN = 0, 1
_INNER, _OUTER, _DISC = 0, 1, 2
_BELOW, _ABOVE, _UNSURE = 0, 1, 2
_ROUNDING = 1e-12  # Far more than float64 can lose of a bound, as a share of its largest term.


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
    most = (2 * radius_px + 1) ** 2 * int(max(levels.max(), -levels.min()))
    is_narrow, above = most < 2**31, np.empty(plane.shape, np.uint8)  # Twice as fast to add.
    for left in range(0, plane.shape[1], _STRIP_PX):
        shape = (2, 2 * radius_px + 2, min(_STRIP_PX, plane.shape[1] - left) + 2 * radius_px + 1)
        tables = np.zeros(shape, np.int32 if is_narrow else np.int64), np.zeros(shape, np.int64)
        _threshold(levels, left, disc, *tables, above)
    return above.view(bool)


@compiled
def _threshold(
    levels: Array, left: int, disc: _Disc, table: Array, power_table: Array, above: Array
) -> None:
    """Threshold a strip, by running sums of its levels and their second powers, along both axes.

    The tables hold only the rows that one disc spans. They may overflow: their differences are
    still exact.
    """
    height, radius = len(levels), disc.radius
    line, caps = np.empty(table.shape[2] - 1, np.int32), np.empty((len(disc.halves), 8), np.uint64)
    sums, powers = _no_sums(table, radius), _no_sums(power_table, radius)
    for y in range(-2 * radius, height):
        _copy_clamped(levels[min(max(y + radius, 0), height - 1)], left - radius, line)
        _extend(table, power_table, line, y + radius)
        for which, side in ((_INNER, disc.inner), (_OUTER, radius)):
            _move_square(table, radius, side, y, sums[which])
            _move_square(power_table, radius, side, y, powers[which])
        if y >= 0:
            own, verdicts = levels[y, left:], above[y, left:]
            _find_caps(table.shape, disc, y, caps)
            _add_caps(table.ravel(), caps, sums[_INNER], sums[_DISC])
            _decide_most(own, sums, powers, disc, verdicts)
            _decide_rest(own, sums, powers, power_table.ravel(), caps, disc.area, verdicts)


@compiled
def _no_sums(table: Array, radius: int) -> Array:
    """Return rows for the sums over the two squares, and over the disc."""
    return np.zeros((3, table.shape[2] - 2 * radius - 1), table.dtype)


@compiled
def _copy_clamped(row: Array, first: int, line: Array) -> None:
    start, stop = max(-first, 0), min(len(row) - first, len(line))
    line[:start], line[stop:] = row[0], row[-1]
    for x in range(start, stop):
        line[unsigned(x)] = row[unsigned(first + x)]


@compiled
def _extend(table: Array, power_table: Array, line: Array, y: int) -> None:
    """Add a row: its sums up to each column, and each column's sum down to it."""
    new, last = y % table.shape[1], (y - 1) % table.shape[1]
    total = power = np.int64(0)
    for x in range(len(line)):
        level = np.int64(line[x])
        total, power = total + level, power + level * level
        table[_ALONG, new, x + 1], power_table[_ALONG, new, x + 1] = total, power
    for x in range(len(line)):
        table[_DOWN, new, x] = table[_DOWN, last, x] + line[x]
        power_table[_DOWN, new, x] = power_table[_DOWN, last, x] + np.int64(line[x]) * line[x]


@compiled
def _move_square(table: Array, radius: int, side: int, y: int, sums: Array) -> None:
    """Move a square, whose half side is given, down to row `y`."""
    new, old = (y + side) % table.shape[1], (y - side - 1) % table.shape[1]
    left, right = unsigned(radius - side), unsigned(radius + side + 1)
    for x in range(unsigned(len(sums))):
        gained = table[_ALONG, new, right + x] - table[_ALONG, new, left + x]
        sums[x] += gained - table[_ALONG, old, right + x] + table[_ALONG, old, left + x]


@compiled
def _find_caps(shape: tuple[int, ...], disc: _Disc, y: int, caps: Array) -> None:
    """Note the flat places in a table where each cap's lines end and start, for a row's first x."""
    (_, held, stride), first = shape, y % shape[1]

    def at(kind: int, down: int, across: int) -> int:
        row = first + down
        row += held if row < 0 else -held if row >= held else 0
        return (kind * held + row) * stride + disc.radius + across

    for line, half in enumerate(disc.halves):
        for place, far in ((0, -disc.inner - 1 - line), (4, disc.inner + 1 + line)):
            caps[line, place] = at(_ALONG, far, half + 1)
            caps[line, place + 1] = at(_ALONG, far, -half)
            caps[line, place + 2] = at(_DOWN, half, far)
            caps[line, place + 3] = at(_DOWN, -half - 1, far)


@compiled
def _add_caps(values: Array, caps: Array, square: Array, whole: Array) -> None:
    for x in range(len(whole)):
        whole[x] = square[x]
    for line in range(len(caps)):
        ends = _eight(caps, line)
        for x in range(unsigned(len(whole))):
            whole[x] += _four_lines(values, ends, x)


@compiled
def _decide_most(levels: Array, sums: Array, powers: Array, disc: _Disc, verdicts: Array) -> None:
    """Decide where either square's deviations from the disc's mean would give the same answer."""
    share, areas = 1 / disc.area, ((2.0 * disc.inner + 1) ** 2, (2.0 * disc.radius + 1) ** 2)
    for x in range(sums.shape[1]):
        mean, excess = sums[_DISC, x] * share, disc.area * float(levels[x]) - sums[_DISC, x]
        least = powers[_INNER, x] + mean * (areas[0] * mean - 2.0 * sums[_INNER, x])
        most = powers[_OUTER, x] + mean * (areas[1] * mean - 2.0 * sums[_OUTER, x])
        slack = _ROUNDING * powers[_OUTER, x]
        is_sure = _exceeds(excess, disc.area * (most + slack))
        may_be = _exceeds(excess, disc.area * (least - slack))
        verdicts[x] = _ABOVE if is_sure else _UNSURE if may_be else _BELOW


@compiled
def _decide_rest(
    levels: Array, sums: Array, powers: Array, table: Array, caps: Array, area: int, verdicts: Array
) -> None:
    """Decide each unsure pixel, by adding the caps from the flat table of second powers."""
    for x in range(unsigned(sums.shape[1])):
        if verdicts[x] == _UNSURE:
            total, power = float(sums[_DISC, x]), powers[_INNER, x]
            for line in range(len(caps)):
                power += _four_lines(table, _eight(caps, line), x)
            verdicts[x] = _exceeds(area * float(levels[x]) - total, area * float(power) - total**2)


@compiled
def _exceeds(excess: float, spread: float) -> bool:
    """Niblack's rule, given the disc's area times the excess, and its square times the variance."""
    return (excess > 0) & (excess**2 > NIBLACK_WEIGHT**2 * spread)


@compiled
def _eight(caps: Array, line: int) -> tuple[Any, ...]:
    """Return a line's places as a tuple, which Numba keeps in registers."""
    at = caps[line]
    return at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]


@compiled
def _four_lines(values: Array, ends: tuple[Any, ...], x: int) -> Any:
    a, b, c, d, e, f, g, h = ends
    first = values[a + x] - values[b + x] + values[c + x] - values[d + x]
    return first + values[e + x] - values[f + x] + values[g + x] - values[h + x]
