"""Whole-image histograms and quantiles on tissue. Counts are integers, so tiles add up exactly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from math import nan
from typing import Any

import numpy as np

from tqdist.compiling import compiled, frozen, unsigned
from tqdist.raster import Array, Raster
from tqdist.tiles.operations import Tiles
from tqdist.tiles.tile import Tile

BINS = 2**16
_CACHED_VALUES = 2**16
_STRETCH = 64


@dataclass(frozen=True)
class Histogram:
    """The occupied bins of one plane. With no finite pixel, every figure is NaN."""

    values: Array
    """The highest value that each bin can hold, ascending. Integers have a bin each, if few."""
    counts: Array

    @property
    def total(self) -> int:
        """How many pixels were counted."""
        return int(self.counts.sum())

    def quantile(self, share: float) -> float:
        """Return the first bin's value at which at least `share` of the pixels are counted."""
        if not self.total:
            return nan
        return float(self.values[np.searchsorted(self.counts.cumsum(), _rank(share, self.total))])

    def mean_and_sd(self) -> tuple[float, float]:
        """Return the mean and the population standard deviation."""
        if not self.total:
            return nan, nan
        mean = np.average(self.values, weights=self.counts)
        return float(mean), float(np.average((self.values - mean) ** 2, weights=self.counts) ** 0.5)

    def otsu(self) -> float:
        """Return Otsu's threshold. Foreground lies above it, so a flat plane has none."""
        if len(self.values) < 2:
            return self.quantile(1)
        below = self.counts.cumsum(dtype=float)[:-1]
        excess = (self.counts * (self.values - self.mean_and_sd()[0])).cumsum()[:-1]
        return float(self.values[np.argmax(excess**2 / (below * (self.total - below)))])


def histogram(tiles: Tiles, raster: Raster) -> Histogram:
    """Return the histogram of a (y, x) raster's finite pixels on tissue."""
    (only,) = histograms(tiles, raster)
    return only


def histograms(tiles: Tiles, raster: Raster) -> list[Histogram]:
    """Return the histogram of each plane's finite pixels on tissue.

    Up to 16 bits this is one pass, with a bin for each value. Other types take two passes (`keep`
    a costly raster first), and have 65,536 equal bins from the plane's minimum to its maximum.
    """
    starts, steps = _bin_grid(tiles, raster)
    return _merged(tiles.gather(partial(_count_bins, starts, steps), raster), starts, steps)


def keep_with_histogram(tiles: Tiles, raster: Raster) -> tuple[Raster, Histogram]:
    """Return `tiles.keep` of a (y, x) raster, and its `histogram`; in one pass, up to 16 bits."""
    starts, steps = _bin_grid(tiles, raster)
    kept, found = tiles.keep_and_gather(partial(_count_bins, starts, steps), raster)
    return kept, _merged(found, starts, steps)[0]


def quantiles(tiles: Tiles, raster: Raster, shares: Sequence[float]) -> Array:
    """Return exact quantiles of a (y, x) raster's finite pixels on tissue; NaN if it has none.

    They are pixel values, as from NumPy's `inverted_cdf`. Each pass settles 16 more of their
    bits, so outliers cost no precision, and float32 takes two passes.
    """
    bits = 8 * max(raster.dtype.itemsize, 2)
    prefixes, ranks = [0] * len(shares), None
    for shift in range(bits - 16, -1, -16):
        counts = {prefix: np.zeros(BINS, np.int64) for prefix in prefixes}
        for found in tiles.gather(partial(_count_digits, list(counts), shift), raster):
            for row, (digits, tally) in zip(counts.values(), found, strict=True):
                row[digits] += tally
        if ranks is None:
            if not (total := int(sum(row.sum() for row in counts.values()))):
                return np.full(len(shares), nan)
            ranks = [_rank(share, total) for share in shares]
        for index, prefix in enumerate(prefixes):
            digit = int(np.searchsorted(counts[prefix].cumsum(), ranks[index]))
            ranks[index] -= int(counts[prefix][:digit].sum())
            prefixes[index] = prefix << 16 | digit
    return _from_keys(np.array(prefixes, f"u{bits // 8}"), raster.dtype).astype(float)


def _rank(share: float, total: int) -> int:
    return min(max(int(np.ceil(share * total)), 1), total)


def _counted(tile: Tile, pixels: Array) -> list[Array]:
    """Return each plane's finite values on tissue."""
    values = list(map(tile.values_on_tissue, pixels.reshape(-1, *tile.padded.shape)))
    return list(map(_finite, values)) if pixels.dtype.kind == "f" else values


def _finite(values: Array) -> Array:
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _parts(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _tally(bins: Array) -> tuple[Array, Array]:
    """Return the occupied bins and their counts, from unsigned values of 8 or 16 bits."""
    counts = _count(frozen(bins).view(f"u{bins.itemsize}"), 256**bins.itemsize)
    return np.flatnonzero(counts), counts[counts > 0]


@compiled
def _count(bins: Array, size: int) -> Array:
    # Each addition to a bin waits for the last, so flat stretches are counted at a stroke.
    counts = np.zeros(size, np.int64)
    for start in range(0, len(bins), _STRETCH):
        stop, differs = min(start + _STRETCH, len(bins)), False
        for at in range(start, stop):
            differs |= bins[unsigned(at)] != bins[unsigned(start)]
        if differs:
            for at in range(start, stop):
                counts[bins[unsigned(at)]] += 1
        else:
            counts[bins[start]] += stop - start
    return counts


def _merged(tallies: Iterable[list[Any]], starts: Array, steps: Array) -> list[Histogram]:
    counts = np.zeros((len(starts), BINS), np.int64)
    for found in tallies:
        for row, (bins, tally) in zip(counts, found, strict=True):
            row[bins] += tally
    return [
        Histogram(start + step * np.flatnonzero(row), row[row > 0])
        for start, step, row in zip(starts, steps, counts, strict=True)
    ]


def _ranges(tile: Tile, pixels: Array) -> Array:
    found = _counted(tile, pixels)
    return np.array([(v.min(), v.max()) if len(v) else (np.inf, -np.inf) for v in found], float)


def _bin_grid(tiles: Tiles, raster: Raster) -> tuple[Array, Array]:
    """Return the first bin's value and the bins' width, for each plane."""
    planes = int(np.prod(raster.shape[:-2]))
    if raster.dtype.kind != "f" and raster.dtype.itemsize <= 2:
        least = np.iinfo(raster.dtype).min if raster.dtype.kind == "i" else 0
        return np.full(planes, float(least)), np.ones(planes)
    ranges = np.array([np.tile((np.inf, -np.inf), (planes, 1)), *tiles.gather(_ranges, raster)])
    lowest, highest = ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)
    steps = np.where(highest > lowest, (highest - lowest) / (BINS - 1), 1)
    return lowest, steps if raster.dtype.kind == "f" else np.ceil(steps)


def _count_bins(starts: Array, steps: Array, tile: Tile, pixels: Array) -> list[Any]:
    planes = _counted(tile, pixels)
    if pixels.dtype.kind in "bu" and pixels.dtype.itemsize <= 2:
        return [_tally(values) for values in planes]
    return [_tally(_binned(*each)) for each in zip(planes, starts, steps, strict=True)]


def _binned(values: Array, start: np.float64, step: np.float64) -> Array:
    bins = np.empty(len(values), np.uint16)
    for part in _parts(len(values), _CACHED_VALUES):
        bins[part] = np.ceil((values[part] - start) / step).clip(0, BINS - 1)
    return bins


def _count_digits(prefixes: Sequence[int], shift: int, tile: Tile, pixels: Array) -> list[Any]:
    (values,) = _counted(tile, pixels)
    keys = _to_keys(values)
    if keys.itemsize == 2:  # One digit, and so one prefix.
        return [_tally(keys)]
    keys = keys >> shift
    leads, digits = keys >> 16, keys.astype(np.uint16)
    return [_tally(digits[leads == prefix]) for prefix in prefixes]


def _to_keys(values: Array) -> Array:
    """Return unsigned integers of at least 16 bits that sort as the values do."""
    size, kind = max(values.dtype.itemsize, 2), values.dtype.kind.replace("b", "u")
    keys = values.astype(f"{kind}{size}", copy=False).view(f"u{size}")
    sign = 1 << (8 * size - 1)
    if kind == "f":
        return np.where(keys >= sign, ~keys, keys | sign)
    return keys ^ sign if kind == "i" else keys


def _from_keys(keys: Array, dtype: np.dtype[Any]) -> Array:
    sign = 1 << (8 * keys.itemsize - 1)
    if dtype.kind == "f":
        return np.where(keys >= sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign).view(f"i{keys.itemsize}") if dtype.kind == "i" else keys
