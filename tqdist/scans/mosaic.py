"""Puts a window together from the tiles of a regular grid."""

from collections.abc import Callable

import numpy as np

from tqdist.raster import Array, Window


def assemble(
    window: Window, tile: tuple[int, int], decode: Callable[[int, int], Array | None], blank: Array
) -> Array:
    """Return (sample, y, x) pixels, given `decode(row, column)` for each (y, x, sample) tile.

    `blank` is the one pixel that fills a tile which was never scanned, and so is None.
    """
    pixels = np.empty((len(blank), *window.shape), blank.dtype)
    for part in window.split(*tile):
        row, column = part.y0 // tile[0], part.x0 // tile[1]
        covered = Window(row * tile[0], part.y1, column * tile[1], part.x1)
        decoded = decode(row, column)
        target = pixels[:, *part.within(window)]
        if decoded is None:
            target[...] = blank[:, None, None]
        else:  # Reshaping refuses a tile that is too small, which assignment would stretch.
            deinterleave(decoded[part.within(covered)].reshape(*part.shape, len(blank)), target)
    return pixels


def deinterleave(pixels: Array, planes: Array) -> None:
    """Copy (y, x, sample) pixels into (sample, y, x) planes."""
    if pixels.shape == (*planes.shape[1:], 3) and pixels.dtype == planes.dtype == np.uint8:
        import cv2  # Several times faster than NumPy, but listing scans need not load it.

        cv2.split(pixels, list(planes))
    else:
        planes[...] = pixels.transpose(2, 0, 1)
