"""What stands in for pixels that were never scanned, or are transparent."""

from typing import Any

import numpy as np

from tqdist.raster import Array


def white(dtype: np.dtype[Any], bits: int | None = None) -> float:
    """Return the brightest value of a pixel type, of which perhaps only `bits` are used."""
    if dtype.kind not in "ui":
        return 1
    return min(int(np.iinfo(dtype).max), 2 ** (bits or 64) - 1)


def blend(pixels: Array, *, on_white: bool = True, premultiplied: bool = False) -> Array:
    """Lay (sample, y, x) pixels, whose last sample is alpha, on white or black, and drop it."""
    color, opaque = pixels[:-1], white(pixels.dtype)
    partly = pixels[-1] != opaque
    if not partly.any():
        return color
    color, alpha = color.copy(), pixels[-1][partly].astype(np.float32) / opaque
    mixed = color[:, partly] * (1 if premultiplied else alpha) + (1 - alpha) * opaque * on_white
    color[:, partly] = mixed if color.dtype.kind == "f" else np.rint(mixed).clip(0, opaque)
    return color
