"""The label image: each focus out to half its height."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tqdist.raster import Array, Raster, Window
from tqdist.steps.foci.rings import SECTORS


class Painted(Raster):
    """Star-shaped outlines, filled with 1 + their row. A shared pixel goes to the nearer."""

    def __init__(self, points: Array, radii_px: Array, shape: tuple[int, ...]) -> None:
        self.points, self.radii_px = points, radii_px.clip(min=1)
        self.shape, self.dtype = shape, np.dtype(np.uint32)
        self.reaches_px = self.radii_px.max(axis=1, keepdims=True)

    def read(self, window: Window) -> Array:
        """Paint a window."""
        return self.reader(window)()

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send only the foci that reach the window."""
        reaches = (self.points + self.reaches_px >= (window.y0, window.x0)) & (
            self.points - self.reaches_px < (window.y1, window.x1)
        )
        rows = np.flatnonzero(reaches.all(axis=1))
        return partial(_paint, window, rows + 1, self.points[rows], self.radii_px[rows])


def _paint(window: Window, ids: Array, points: Array, radii_px: Array) -> Array:
    labels = np.zeros(window.shape, np.uint32)
    centres = np.r_[[(np.inf, np.inf)], points]
    for row, ((y, x), radii) in enumerate(zip(points, radii_px, strict=True), 1):
        box = Window(int(y), int(y) + 1, int(x), int(x) + 1).grow(int(radii.max()) + 1).clip(window)
        ys, xs = np.ogrid[box.y0 : box.y1, box.x0 : box.x1]
        sector = np.arctan2(ys - y, xs - x) * SECTORS / (2 * np.pi)
        edge = np.interp(sector, np.arange(SECTORS), radii, period=SECTORS)
        owners, distance = labels[box.within(window)], np.hypot(ys - y, xs - x)
        rival = np.hypot(ys - centres[owners, 0], xs - centres[owners, 1])
        owners[(distance <= edge) & (distance < rival)] = row
    return np.array([0, *ids], np.uint32).take(labels)
