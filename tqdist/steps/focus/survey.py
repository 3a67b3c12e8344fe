"""One pass over an image's pixels, which sums every measure over the squares of its map."""

from dataclasses import dataclass, replace
from typing import NamedTuple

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
    grey: Array = channels[0].astype(np.float32)
    for channel in channels[1:]:
        grey += channel
    grey /= len(channels)
    return (
        np.nan_to_num(grey, copy=False, posinf=0, neginf=0) if channels.dtype.kind == "f" else grey
    )


@dataclass(frozen=True)
class Survey:
    """What to measure in each square of a grid."""

    grid: Grid
    measure: measures.Measure
    kernel_px: int
    sigma_px: float

    def run(self, channels: Raster, mask: Enlarged, wanted: Array, tiles: Tiles) -> Sums:
        """Return the sums of the wanted squares; the others are zero, and are not read."""
        halo_px = max(measures.reach_px(self.kernel_px), sharpness.reach_px(self.sigma_px))
        # Whole squares are read, so that the tissue's edge counts as detail wherever it falls.
        whole_squares = replace(tiles, mask=self.grid.enlarge(wanted))
        totals = np.zeros((5, *self.grid.shape))
        for squares, sums in whole_squares.gather(self._sum_tile, channels, mask, halo_px=halo_px):
            totals[:, *squares.slices] += sums
        totals *= wanted
        return Sums(totals[0], totals[1:])

    def _sum_tile(self, tile: Tile, channels: Array, mask: Array) -> tuple[Window, Array]:
        grey = to_grey(channels)
        scores = measures.pixel_scores(grey, self.measure, self.kernel_px)
        scores *= mask != 0
        sums = [self.grid.sums(tile.crop(scores), tile.core)]
        for energy in sharpness.energies(grey, self.sigma_px):
            sums.append(self.grid.sums(tile.crop(energy), tile.core))
        return tile.core.coarsen(self.grid.side_px), np.stack(sums)
