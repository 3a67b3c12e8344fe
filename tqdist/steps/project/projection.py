"""A projection as a lazy raster that holds one plane at a time."""

from typing import Literal

import numpy as np

from tqdist.image import Source
from tqdist.raster import Array, Raster, Window

Reduction = Literal["max", "mean"]


class Projection(Raster):
    """The (channel, y, x) maximum or mean of some z planes, in the source's own type."""

    def __init__(self, source: Source, t: int, planes: range, reduction: Reduction) -> None:
        self.source, self.t, self.planes, self.reduction = source, t, planes, reduction
        self.shape = (source.shape.c, source.shape.y, source.shape.x)
        self.dtype, self.grain = source.dtype, source.grain

    def read(self, window: Window) -> Array:
        """Fold the planes into one. A mean of integers is rounded, halves upwards."""
        channels = range(self.source.shape.c)
        planes = (self.source.read(self.t, z, channels, window) for z in self.planes)
        if self.reduction == "max":
            brightest = next(planes).copy()
            for plane in planes:
                np.fmax(brightest, plane, out=brightest)
            return brightest
        total = next(planes).astype(np.float64)
        for plane in planes:
            total += plane
        mean = total / len(self.planes)
        return (mean if self.dtype.kind == "f" else np.floor(mean + 0.5)).astype(self.dtype)
