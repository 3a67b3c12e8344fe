"""What to search an image for peaks in, at what scale, and how many to take."""

from math import ceil, log2, pi
from typing import Literal, NamedTuple

import numpy as np

from tqdist.raster import Array
from tqdist.steps.foci.filters import flow_reach_px, focus_flow, smooth, smooth_reach_px
from tqdist.steps.foci.maxima import extended_maxima, find_peaks, maxima_reach_px
from tqdist.steps.shared.filters import blur, blur_reach_px, laplacian

Branch = Literal["intensity", "flow", "curvature", "detail"]
BRANCHES: tuple[Branch, ...] = ("intensity", "flow", "curvature", "detail")
COUNTS, INTENSITY, FLOW, CURVATURE = range(4)
"""Places in the stack of `reliefs`: the image itself, then each of `BRANCHES`."""

SMALLEST_RADIUS_PX = 2.5
WIDEST_RADIUS_PX = 15.01
CURVATURE_SIGMA = 0.35
DETAIL_SIGMA = 0.18
STANDING_OUT = 5
"""A peak counts towards the rough count if it is this many times as prominent as the median."""

_BINS_PER_OCTAVE = 32
_BINS = 256 * _BINS_PER_OCTAVE


class Search(NamedTuple):
    """The settings of a search, on an image halved `level` times."""

    level: int
    radius_px: float
    """The radius of Focus-flow, in the pixels of that level."""
    branches: tuple[Branch, ...]
    fuse: bool
    """Whether to drop the caps that meet one of intensity, as the paper does."""

    @classmethod
    def at(cls, radius_px: float, branches: tuple[Branch, ...], *, fuse: bool) -> "Search":
        """Return the search for a radius at full resolution. Finer pixels would add only cost."""
        level = max(0, ceil(log2(radius_px / WIDEST_RADIUS_PX)))
        return cls(level, max(radius_px / 2**level, SMALLEST_RADIUS_PX), branches, fuse)

    @property
    def flood_px(self) -> int:
        """How far from its peak an extended maximum may stretch."""
        return int(2 * self.radius_px)

    @property
    def reliefs_reach_px(self) -> int:
        """How far `reliefs` looks from a pixel."""
        flow_px = smooth_reach_px(self.radius_px) + flow_reach_px(self.radius_px)
        return max(flow_px, blur_reach_px(CURVATURE_SIGMA * self.radius_px) + 1)

    @property
    def proposal_reach_px(self) -> int:
        """How far `propose` looks from a candidate: to its peak, its cap and those it meets."""
        return (4 if self.fuse else 2) * maxima_reach_px(self.flood_px)

    @property
    def planes(self) -> int:
        """How many planes `reliefs` returns."""
        return 4 + ("detail" in self.branches)

    def reliefs(self, counts: Array) -> Array:
        """Return a (y, x) plane, and the relief in which each branch looks for peaks."""
        counts = counts.astype(np.float32)
        smoothed = smooth(counts, self.radius_px)
        flow = focus_flow(smoothed, self.radius_px) if "flow" in self.branches else 0 * counts
        sigmas = (CURVATURE_SIGMA, DETAIL_SIGMA)[: self.planes - 3]
        curvatures = [-laplacian(blur(counts, sigma * self.radius_px)) for sigma in sigmas]
        return np.stack([counts, smoothed, flow, *curvatures])

    def tally(self, reliefs: Array, owned: Array) -> Array:
        """Return a histogram, for each relief, of the prominences of the peaks on `owned`."""
        counts = np.zeros((len(reliefs), _BINS), int)
        for place in {CURVATURE, *self._places}:
            y, x, prominence = find_peaks(reliefs[place], self.flood_px)
            bins = np.searchsorted(_upper_edges(), prominence[owned[y, x]]).clip(max=_BINS - 1)
            counts[place] = np.bincount(bins, minlength=_BINS)
        return counts

    def depths(self, tally: Array, area_px: int, overcount: float) -> dict[Branch, float]:
        """Return each branch's h: the lowest that gives under `overcount` times a rough count.

        The rough count is of the peaks of curvature that stand out from noise and texture. Where
        foci are most of the peaks none stands out, so it is at least one for every eight discs.
        """
        edges, counted = _upper_edges(), tally.cumsum(axis=1)
        higher = counted[:, -1:] - counted
        median = edges[np.searchsorted(counted[CURVATURE], counted[CURVATURE, -1] / 2)]
        standing = tally[CURVATURE, edges > STANDING_OUT * median].sum()
        most = overcount * max(standing, area_px / (8 * pi * self.radius_px**2), 16)
        lowest = np.maximum((higher < most).argmax(axis=1), (tally > 0).argmax(axis=1) - 1)
        return dict(zip(self.branches, edges[lowest[self._places]].tolist(), strict=True))

    def propose(self, reliefs: Array, depths: dict[Branch, float]) -> tuple[Array, Array, Array]:
        """Return each extended maximum's nearest pixel, its centre's offset from it, and branch."""
        found, bright = [], np.zeros(reliefs.shape[1:], bool)
        for place, h in zip(self._places, depths.values(), strict=True):
            peaks = find_peaks(reliefs[place], self.flood_px, h)
            caps = extended_maxima(reliefs[place], peaks, h, self.flood_px)
            ys, xs = np.nonzero(caps)
            ids, count = caps[ys, xs] - 1, len(peaks.y)
            # Sums from the peak, so that a tile's origin cannot change how they round.
            sums = [
                np.bincount(ids, each, count) for each in (ys - peaks.y[ids], xs - peaks.x[ids])
            ]
            shift = np.column_stack(sums) / np.bincount(ids, minlength=count).clip(min=1)[:, None]
            pixels = np.column_stack(peaks[:2]) + np.rint(shift).astype(int)
            kept = np.bincount(ids, bright[ys, xs], count) == 0
            found.append((pixels[kept], (shift - np.rint(shift))[kept], np.full(kept.sum(), place)))
            bright |= caps > 0 if self.fuse and place == INTENSITY else False
        pixels, shifts, places = map(np.concatenate, zip(*found, strict=True))
        return pixels, shifts, places - INTENSITY

    @property
    def _places(self) -> list[int]:
        return [INTENSITY + BRANCHES.index(branch) for branch in self.branches]


def _upper_edges() -> Array:
    return 2 ** (np.arange(_BINS) / _BINS_PER_OCTAVE - 128)
