"""One pass over an image's pixels, which sums every measure over the squares of its map."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import cv2
import numpy as np

from tqdist.raster import Array, Enlarged, Raster, Window
from tqdist.steps.focus import measures, sharpness
from tqdist.steps.focus.grid import Grid
from tqdist.tiles import Tile, Tiles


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
        tiles = replace(tiles, mask=self.grid.enlarge(self.wanted))
        totals = np.zeros((5, *self.grid.shape))
        for blocks in tiles.gather(self._sum_tile, channels, mask, halo_px=self.halo_px):
            for squares, sums in blocks:
                totals[:, *squares.slices] += sums
        totals *= self.wanted
        return Sums(totals[0], totals[1:])

    def _sum_tile(self, tile: Tile, channels: Array, mask: Array) -> list[tuple[Window, Array]]:
        found = []
        for block in tile.blocks(self.halo_px):
            squares, cut = block.core.coarsen(self.grid.side_px), block.padded.within(tile.padded)
            if self.wanted[squares.slices].any():
                found.append((squares, self._sum_block(block, channels[:, *cut], mask[cut])))
        return found

    def _sum_block(self, block: Tile, channels: Array, mask: Array) -> Array:
        grey = to_grey(channels)
        scores = measures.pixel_scores(grey, self.measure, self.kernel_px)
        if not mask.all():
            scores *= mask != 0
        planes = chain([scores], sharpness.energies(grey, self.sigma_px))
        return np.stack([self.grid.sums(block.crop(plane), block.core) for plane in planes])
