"""Uncompressed pixels, read by rows so that a plane of any size costs little memory."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tqdist.raster import Array, Window
from tqdist.scans.opened import Opened

RUN_BYTES = 8 * 2**20
"""Neighbouring rows or tiles are fetched together up to this size, which saves remote requests."""


class RawPlane(NamedTuple):
    """Where a plane's values lie in a file. Steps are in bytes."""

    offset: int
    dtype: np.dtype[Any]
    row_step: int
    column_step: int
    samples: int = 1
    """How many values lie side by side at each pixel."""

    def read(self, opened: Opened, window: Window) -> Array:
        """Return a window as (sample, y, x), in native byte order."""
        pixels = np.empty((self.samples, *window.shape), self.dtype.newbyteorder("="))
        steps = (self.dtype.itemsize, self.row_step, self.column_step)
        for band in self._bands(window):
            start = self.offset + band.y0 * self.row_step + band.x0 * self.column_step
            shape = (self.samples, *band.shape)
            span = sum(step * (side - 1) for step, side in zip(steps, shape, strict=True))
            data = opened.read(start, span + self.dtype.itemsize)
            pixels[:, *band.within(window)] = np.ndarray(shape, self.dtype, data, strides=steps)
        return pixels

    def _bands(self, window: Window) -> Iterator[Window]:
        skipped_bytes = self.row_step - window.shape[1] * self.column_step
        rows = 1 if skipped_bytes > 2**18 else max(1, RUN_BYTES // max(1, self.row_step))
        return window.split(rows, window.x1)
