"""Slides too large to hold, made of small patches that repeat."""

import numpy as np

from tqdist.image import Image, Shape, Source
from tqdist.tiles.pyramid import shrink


class _Repeated(Source):
    def __init__(self, tissue, glass, where, side_px):
        self.tissue, self.glass, self.where = tissue, glass, where
        self.shape, self.dtype = Shape(1, len(tissue), 1, *side_px), tissue.dtype

    def read(self, t, z, channels, window):
        y, x = (np.arange(side.start, side.stop) for side in window.slices)

        def repeated(patch):
            return patch[list(channels)].take(y, 1, mode="wrap").take(x, 2, mode="wrap")

        inside = self.where(y[:, None] / self.shape.y, x / self.shape.x)
        return np.where(inside, repeated(self.tissue), repeated(self.glass))


def mirrored(patch):
    """Return a (channel, y, x) patch that repeats without a seam, at any level up to 4."""
    height, width = (side // 8 * 8 for side in patch.shape[1:])
    return np.pad(patch[:, :height, :width], ((0, 0), (0, height), (0, width)), "symmetric")


def slide_of(tissue, glass, where, level, overview_px=(400, 1100), **details):
    """Return an image whose overview is `level`, with tissue `where(y, x)`, both from 0 to 1."""
    levels = tuple(
        _Repeated(
            *(shrink(patch, each, labels=False) for patch in (tissue, glass)),
            where,
            [side << (level - each) for side in overview_px],
        )
        for each in range(level + 1)
    )
    info = Image.from_array(tissue, **details).info.model_copy(update={"shape": levels[0].shape})
    return Image(info, levels)
