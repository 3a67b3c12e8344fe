"""Each channel's foreground: a Gaussian blur, then Niblack's threshold over a disc.

Blurred values are whole numbers of fine grey levels, and the disc's sums are exact integers. With
floats, a flat region would be split by rounding errors that differ from tile to tile.
"""

from math import ceil, isqrt
from typing import NamedTuple

import numpy as np

from tqdist.compiling import compiled
from tqdist.raster import Array

NIBLACK_WEIGHT = 0.2
LEVELS_PER_SPAN = 2**14
MOST_LEVELS = 2**22  # Its square, summed over the largest disc, still fits 63 bits.
_STRIP_ROWS, _STRIP_COLUMNS = 64, 512  # So that what a strip needs stays in the CPU's cache.


class Scale(NamedTuple):
    """A channel's usual range over the whole image. It only sets how fine a grey level is."""

    low: float
    span: float


def blur_reach_px(sigma_px: float) -> int:
    """Return how far `blur` looks from a pixel."""
    return ceil(4 * sigma_px)


def foreground_reach_px(sigma_px: float, radius_px: int) -> int:
    """Return how far `foreground` looks from a pixel."""
    return blur_reach_px(sigma_px) + radius_px


def blur(plane: Array, scale: Scale, sigma_px: float) -> Array:
    """Return the blurred plane in int32 grey levels. Edges are replicated, and NaN is dark."""
    reach_px = blur_reach_px(sigma_px)
    weights = np.exp(-0.5 * (np.arange(-reach_px, reach_px + 1) / sigma_px) ** 2)
    weights = (weights / weights.sum()).astype(np.float32)
    blurred, kind = np.empty(plane.shape, np.int32), np.result_type(plane, np.float32)
    for top in range(0, len(plane), _STRIP_ROWS):
        strip = blurred[top : top + _STRIP_ROWS]
        rows = np.arange(top - reach_px, top + len(strip) + reach_px).clip(0, len(plane) - 1)
        levels = _levels(
            plane[rows].astype(kind), scale.low, LEVELS_PER_SPAN / scale.span, reach_px
        )
        _convolve(levels, weights, strip)
    return blurred


def foreground(plane: Array, *, scale: Scale, sigma_px: float, radius_px: int) -> Array:
    """Return where the blurred plane exceeds its disc's mean by 0.2 standard deviations."""
    levels, bands = np.pad(blur(plane, scale, sigma_px), radius_px, "edge"), _disc_bands(radius_px)
    area = int(np.sum((bands[:, 1] - bands[:, 0]) * (bands[:, 3] - bands[:, 2])))
    above = np.empty(plane.shape, bool)
    for left in range(0, plane.shape[1], _STRIP_COLUMNS):
        strip = levels[:, left : left + _STRIP_COLUMNS + 2 * radius_px].copy()
        # Narrow integers add twice as fast.
        narrow = area * int(max(strip.max(), -strip.min())) < 2**31
        shape = (2 * radius_px + 2, strip.shape[1] + 1)
        tables = np.zeros(shape, np.int32 if narrow else np.int64), np.zeros(shape, np.int64)
        above[:, left : left + _STRIP_COLUMNS] = _above_disc(strip, bands, area, *tables)
    return above


def _disc_bands(radius_px: int) -> Array:
    """Return ImageJ's disc as rectangles: top, bottom, left and right within its square."""
    halves = np.array([isqrt(radius_px**2 + 1 - y**2) for y in range(-radius_px, radius_px + 1)])
    tops = np.flatnonzero(np.diff(halves, prepend=-1))
    bottoms = np.append(tops[1:], len(halves))
    return np.column_stack([tops, bottoms, radius_px - halves[tops], radius_px + halves[tops] + 1])


@compiled
def _levels(counts: Array, low: float, gain: float, margin_px: int) -> Array:
    """Return float32 grey levels, with the first and last column repeated in a margin."""
    levels = np.empty((len(counts), counts.shape[1] + 2 * margin_px), np.float32)
    for y in range(len(counts)):
        row = levels[y, margin_px : levels.shape[1] - margin_px]
        for x in range(len(row)):
            level = (counts[y, x] - low) * gain
            row[x] = max(-MOST_LEVELS, min(level, MOST_LEVELS)) if abs(level) < np.inf else 0
        levels[y, :margin_px], levels[y, margin_px + len(row) :] = row[0], row[-1]
    return levels


@compiled
def _convolve(levels: Array, weights: Array, blurred: Array) -> None:
    # OpenCV rounds differently at the end of a row, which would tie the result to the tile.
    down, across = np.empty(levels.shape[1], np.float32), np.empty(blurred.shape[1], np.float32)
    for y in range(len(blurred)):
        _weigh(levels[y:].ravel(), len(down), weights, down)
        _weigh(down, 1, weights, across)
        for x in range(len(across)):
            blurred[y, x] = np.rint(across[x])


@compiled
def _weigh(values: Array, stride: int, weights: Array, total: Array) -> None:
    """Set `total[x]` to the sum of `weights[tap] * values[x + tap * stride]`, in that order."""
    total[:] = 0
    singles = len(weights) % 4
    for tap in range(singles):
        a, weight = values[tap * stride :], weights[tap]
        for x in range(len(total)):
            total[x] += weight * a[x]
    for tap in range(singles, len(weights), 4):
        a = values[tap * stride :]
        b, c, d = a[stride:], a[2 * stride :], a[3 * stride :]
        wa, wb, wc, wd = weights[tap : tap + 4]
        for x in range(len(total)):
            total[x] = total[x] + wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]


@compiled
def _above_disc(levels: Array, bands: Array, area: int, table: Array, squares: Array) -> Array:
    """Threshold a padded strip, by summed-area tables of its levels and of their squares.

    The tables hold only the rows that one disc spans. They may overflow: their differences are
    still exact.
    """
    held = len(table)
    above = np.empty((levels.shape[0] - held + 2, levels.shape[1] - held + 2), np.bool_)
    for row in range(len(levels)):
        last, new = row % held, (row + 1) % held
        total = total_squares = np.int64(0)
        for x in range(levels.shape[1]):
            level = np.int64(levels[row, x])
            total, total_squares = total + level, total_squares + level * level
            table[new, x + 1] = table[last, x + 1] + total
            squares[new, x + 1] = squares[last, x + 1] + total_squares
        y = row + 2 - held
        if y < 0:
            continue
        sums, sums_of_squares = _disc_sums(table, bands, y), _disc_sums(squares, bands, y)
        centres = levels[y + held // 2 - 1, held // 2 - 1 :]
        for x in range(above.shape[1]):
            excess = area * centres[x] - sums[x]
            spread = area * float(sums_of_squares[x]) - float(sums[x]) ** 2
            above[y, x] = (excess > 0) & (float(excess) ** 2 > NIBLACK_WEIGHT**2 * spread)
    return above


@compiled
def _disc_sums(table: Array, bands: Array, y: int) -> Array:
    sums = np.zeros(table.shape[1] - len(table) + 1, table.dtype)
    for band in range(len(bands)):
        top, bottom = (y + bands[band, 0]) % len(table), (y + bands[band, 1]) % len(table)
        left, right = bands[band, 2], bands[band, 3]
        nw, ne = table[top, left:], table[top, right:]
        sw, se = table[bottom, left:], table[bottom, right:]
        for x in range(len(sums)):
            sums[x] += se[x] - sw[x] - ne[x] + nw[x]
    return sums
