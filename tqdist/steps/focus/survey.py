"""One pass over an image's pixels, which sums every measure over the squares of its map."""

from dataclasses import dataclass, replace
from itertools import chain
from math import prod
from typing import NamedTuple

import cv2
import numpy as np

from tqdist.raster import Array, Enlarged, Raster, Window
from tqdist.steps.focus import measures, sharpness
from tqdist.steps.focus.grid import Grid
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.trimming import NearTissue

FEWEST_FUSED_PX = 2**24
"""The fused kernel is compiled for each scale, which no smaller image would repay."""
LONGEST_FUSED_HALO_PX = 13
"""Numba does not unroll longer kernels, and OpenCV is then quicker."""


class Sums(NamedTuple):
    """Sums over each square of a grid."""

    score: Array
    """The paper's measure, on the mask alone."""
    energy: Array
    """The four `sharpness.energies`, on whole squares."""


def to_grey(channels: Array) -> Array:
    """Return the float32 mean of a (channel, y, x) array, with zero for NaN and infinity."""
    grey = np.zeros(channels.shape[1:], np.float32)
    for channel in channels if channels.dtype.char in "BHf" else channels.astype(np.float32):
        cv2.accumulate(channel, grey)
    grey /= len(channels)
    return (
        np.nan_to_num(grey, copy=False, posinf=0, neginf=0) if channels.dtype.kind == "f" else grey
    )


@dataclass(frozen=True)
class Survey:
    """What to measure in the wanted squares of a grid."""

    grid: Grid
    wanted: Array
    measure: measures.Measure
    kernel_px: int
    sigma_px: float

    @property
    def halo_px(self) -> int:
        """How far any of the measures looks from a pixel."""
        return max(measures.reach_px(self.kernel_px), sharpness.reach_px(self.sigma_px))

    def run(self, channels: Raster, mask: Enlarged, tiles: Tiles) -> Sums:
        """Return the sums of the wanted squares; the others are zero, and are not read."""
        # Whole squares are read, so that the tissue's edge counts as detail wherever it falls.
        wanted = self.grid.enlarge(self.wanted)
        tiles, channels = replace(tiles, mask=wanted), NearTissue(channels, wanted, self.halo_px)
        totals = np.zeros((5, *self.grid.shape))
        for blocks in tiles.gather(self._sum_tile, channels, mask, halo_px=self.halo_px):
            for squares, sums in blocks:
                totals[:, *squares.slices] += sums
        totals *= self.wanted
        return Sums(totals[0], totals[1:])

    def _sum_tile(self, tile: Tile, channels: Array, mask: Array) -> list[tuple[Window, Array]]:
        found, sum_block = [], self._sum_fused if self._is_worth_fusing else self._sum_block
        for block in tile.blocks(self.halo_px):
            squares, cut = block.core.coarsen(self.grid.side_px), block.padded.within(tile.padded)
            if self.wanted[squares.slices].any():
                found.append((squares, sum_block(block, channels[:, *cut], mask[cut])))
        return found

    def _sum_block(self, block: Tile, channels: Array, mask: Array) -> Array:
        grey = to_grey(channels)
        scores = measures.pixel_scores(grey, self.measure, self.kernel_px)
        if not mask.all():
            scores *= mask != 0
        planes = chain([scores], sharpness.energies(grey, self.sigma_px))
        return np.stack([self.grid.sums(block.crop(plane), block.core) for plane in planes])

    @property
    def _is_worth_fusing(self) -> bool:
        is_large = prod(self.grid.image_shape) >= FEWEST_FUSED_PX
        return is_large and self.measure == "steerable" and self.halo_px <= LONGEST_FUSED_HALO_PX

    def _sum_fused(self, block: Tile, channels: Array, mask: Array) -> Array:
        from tqdist.steps.focus.fused import column_sums

        grey = to_grey(channels)
        rows, columns = block.padded.within(whole := block.core.grow(self.halo_px))
        if whole != block.padded:  # At the image's edge.
            below, right = whole.shape[0] - rows.stop, whole.shape[1] - columns.stop
            grey = np.pad(grey, ((rows.start, below), (columns.start, right)), "symmetric")
        tops, lefts = self.grid.starts(block.core)
        sums = column_sums(grey, block.crop(mask), tops, self.kernel_px, self.sigma_px)
        return np.add.reduceat(sums, lefts, axis=2, dtype=float)
