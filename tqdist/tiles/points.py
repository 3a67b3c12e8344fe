"""A raster that is held as the positions of its few points."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tqdist.raster import Array, Held, Window


class Points(Held):
    """How many of some (point, 2) positions, given as y and x, are nearest to each pixel."""

    def __init__(self, positions: Array, shape: tuple[int, ...]) -> None:
        pixels = np.floor(positions + 0.5).astype(int)
        self.ys, self.xs = pixels[np.argsort(pixels[:, 0])].T.copy()
        self.shape, self.dtype = shape, np.dtype(np.uint8)

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send only the points under the window."""
        rows = slice(*self.ys.searchsorted([window.y0, window.y1]))
        ys, xs = self.ys[rows] - window.y0, self.xs[rows] - window.x0
        within = (xs >= 0) & (xs < window.shape[1])
        return partial(_count, ys[within], xs[within], window.shape)


def _count(ys: Array, xs: Array, shape: tuple[int, int]) -> Array:
    counts = np.zeros(shape, np.uint8)
    np.add.at(counts, (ys, xs), 1)
    return counts
