"""What a kernel is told of its place in the image."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from tqdist.raster import Array, Window

BLOCK_PX = 256


@dataclass(frozen=True)
class Tile:
    """Where a kernel's arrays lie in the image."""

    core: Window
    """The pixels that this tile owns. Every pixel has exactly one owner."""
    padded: Window
    """The pixels that the arrays cover: the core and its halo, cut at the image's edge."""
    _mask: Callable[[], Array] | None = None

    def crop(self, array: Array) -> Array:
        """Return the core of a (..., y, x) array that covers the padded window."""
        return array[..., *self.core.within(self.padded)]

    def blocks(self, halo_px: int) -> Iterator["Tile"]:
        """Yield pieces of the core, with halos, that fit in a CPU's cache. They have no mask."""
        times = ceil(max(1, 16 * halo_px / BLOCK_PX))  # Wide halos would outweigh small blocks.
        for core in self.core.split(times * BLOCK_PX, 2 * times * BLOCK_PX):
            yield Tile(core, core.grow(halo_px).clip(self.padded))

    def inside(self) -> Array:
        """Return which pixels of the padded window are tissue: all, if there is no mask."""
        return self._mask() != 0 if self._mask else np.ones(self.padded.shape, bool)

    def on_tissue(self, array: Array) -> Array:
        """Return a (..., y, x) array that covers the padded window, with zero off the tissue."""
        return np.where(self.inside(), array, array.dtype.type(0)) if self._mask else array

    def values_on_tissue(self, plane: Array) -> Array:
        """Return, in raster order, the tissue's pixels of a plane that covers the padded window."""
        return plane[self.inside()] if self._mask else plane.ravel()

    def owned(self) -> Array:
        """Return which pixels of the padded window are tissue and lie in the core."""
        owned = np.zeros(self.padded.shape, bool)
        self.crop(owned)[:] = self.crop(self.inside())
        return owned
