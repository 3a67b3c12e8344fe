"""Leaves unread the glass that no kernel can reach from the tissue."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tqdist.raster import Array, Enlarged, Held, Raster, Window


class NearTissue(Held):
    """A raster whose pixels may read as 0 where they are further than `reach_px` from a mask.

    It suits only a kernel that those zeros cannot harm. A logarithm of them is infinite, and a
    running sum or an FFT would carry that into the tissue.
    """

    def __init__(self, raster: Raster, mask: Enlarged, reach_px: int) -> None:
        self.raster, self.mask, self.reach_px = raster, mask, reach_px
        self.shape, self.dtype, self.grain = raster.shape, raster.dtype, raster.grain

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send a reader of that box alone."""
        box, shape = self._box(window), (*self.shape[:-2], *window.shape)
        if not all(box.shape):
            return partial(np.zeros, shape, self.dtype)
        # Setting the box in its place is a copy, which a small saving would not repay.
        if np.prod(box.shape) > 0.8 * np.prod(window.shape):
            return self.raster.reader(window)
        return partial(_set_in_zeros, self.raster.reader(box), box.within(window), shape)

    def _box(self, window: Window) -> Window:
        around = window.grow(self.reach_px).clip(Window.covering(self.shape))
        under, (top, _, left, _) = self.mask.under(around), around.coarsen(self.mask.factor)
        ys, xs = top + np.flatnonzero(under.any(axis=1)), left + np.flatnonzero(under.any(axis=0))
        if not len(ys):
            return Window(0, 0, 0, 0)
        tissue = Window(int(ys[0]), int(ys[-1]) + 1, int(xs[0]), int(xs[-1]) + 1)
        return tissue.scale(self.mask.factor).grow(self.reach_px).clip(window)


def _set_in_zeros(
    read: Callable[[], Array], place: tuple[slice, slice], shape: tuple[int, ...]
) -> Array:
    pixels = read()
    whole = np.zeros(shape, pixels.dtype)
    whole[..., *place] = pixels
    return whole
