"""Each channel's foreground: a Gaussian blur, then Niblack's threshold over a disc.

Blurred values are whole numbers of fine grey levels, and the disc's sums are exact integers. With
floats, a flat region would be split by rounding errors that differ from tile to tile.
"""

from math import ceil, isqrt
from typing import NamedTuple

import numba
import numpy as np

from tqdist.raster import Array

NIBLACK_WEIGHT = 0.2
LEVELS_PER_SPAN = 2**14
MOST_LEVELS = 2**22  # Its square, summed over the largest disc, still fits 63 bits.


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
    padded = np.pad(plane.astype(np.result_type(plane, np.float32)), reach_px, mode="edge")
    gain = LEVELS_PER_SPAN / scale.span
    return _convolve(padded, scale.low, gain, (weights / weights.sum()).astype(np.float32))


def foreground(plane: Array, *, scale: Scale, sigma_px: float, radius_px: int) -> Array:
    """Return where the blurred plane exceeds its disc's mean by 0.2 standard deviations."""
    levels = np.pad(blur(plane, scale, sigma_px), radius_px, mode="edge")
    return _above_disc(levels, _disc_bands(radius_px), radius_px)


def _disc_bands(radius_px: int) -> Array:
    """Return ImageJ's disc as rectangles: top, bottom, left and right within its square."""
    halves = np.array([isqrt(radius_px**2 + 1 - y**2) for y in range(-radius_px, radius_px + 1)])
    tops = np.flatnonzero(np.diff(halves, prepend=-1))
    bottoms = np.append(tops[1:], len(halves))
    return np.column_stack([tops, bottoms, radius_px - halves[tops], radius_px + halves[tops] + 1])


@numba.njit(nogil=True, cache=True)
def _convolve(padded: Array, low: float, gain: float, weights: Array) -> Array:
    # OpenCV rounds differently at the end of a row, which would tie the result to the tile.
    taps = len(weights)
    levels = np.empty(padded.shape, np.float32)
    for y, x in np.ndindex(padded.shape):
        level = float((padded[y, x] - low) * gain)
        levels[y, x] = max(-MOST_LEVELS, min(level, MOST_LEVELS)) if np.isfinite(level) else 0
    blurred = np.empty((padded.shape[0] - taps + 1, padded.shape[1] - taps + 1), np.int32)
    for y in range(len(blurred)):
        down, across = np.zeros(padded.shape[1], np.float32), np.zeros(blurred.shape[1], np.float32)
        for tap in range(taps):
            _add_scaled(down, levels[y + tap], weights[tap])
        for tap in range(taps):
            _add_scaled(across, down[tap:], weights[tap])
        blurred[y] = np.rint(across)
    return blurred


@numba.njit(nogil=True, cache=True)
def _add_scaled(total: Array, row: Array, weight: float) -> None:
    for x in range(len(total)):
        total[x] += weight * row[x]


@numba.njit(nogil=True, cache=True)
def _above_disc(levels: Array, bands: Array, radius_px: int) -> Array:
    side = 2 * radius_px + 1
    above = np.empty((levels.shape[0] - side + 1, levels.shape[1] - side + 1), np.bool_)
    count = np.sum((bands[:, 1] - bands[:, 0]) * (bands[:, 3] - bands[:, 2]))
    # Only the rows of the summed-area tables that one disc spans are held. They may wrap round:
    # the differences are still exact.
    tables = np.zeros((2, side + 1, levels.shape[1] + 1), np.int64)
    for row in range(len(levels)):
        _extend(tables[:, row % (side + 1)], tables[:, (row + 1) % (side + 1)], levels[row])
        y = row + 1 - side
        if y < 0:
            continue
        sums = np.zeros((2, above.shape[1]), np.int64)
        for power in range(2):
            for top, bottom, left, right in bands:
                upper = tables[power, (y + top) % (side + 1)]
                lower = tables[power, (y + bottom) % (side + 1)]
                _add_box(sums[power], upper[left:], upper[right:], lower[left:], lower[right:])
        for x in range(above.shape[1]):
            excess = count * levels[y + radius_px, x + radius_px] - sums[0, x]
            spread = count * float(sums[1, x]) - float(sums[0, x]) ** 2
            above[y, x] = (excess > 0) & (float(excess) ** 2 > NIBLACK_WEIGHT**2 * spread)
    return above


@numba.njit(nogil=True, cache=True)
def _extend(last: Array, new: Array, levels: Array) -> None:
    total = squares = np.int64(0)
    for x in range(len(levels)):
        total += np.int64(levels[x])
        squares += np.int64(levels[x]) * np.int64(levels[x])
        new[0, x + 1], new[1, x + 1] = last[0, x + 1] + total, last[1, x + 1] + squares


@numba.njit(nogil=True, cache=True)
def _add_box(total: Array, nw: Array, ne: Array, sw: Array, se: Array) -> None:
    for x in range(len(total)):
        total[x] += se[x] - sw[x] - ne[x] + nw[x]
