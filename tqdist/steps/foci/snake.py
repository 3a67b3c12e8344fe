"""The morphological form of Chan and Vese's active contour.

scikit-image's gives the same result, but is slower and alternates its smoothing through a global
that threads would share.
"""

import cv2
import numpy as np

from tqdist.raster import Array

ROUNDS = 10

_ROW = np.pad(np.ones((1, 3)), ((1, 1), (0, 0)))
_LINES = np.array([np.eye(3), np.eye(3)[::-1], _ROW, _ROW.T], np.uint8, order="C")


def snake(plane: Array, start: Array) -> Array:
    """Move a mask's edge towards the split of a (y, x) plane into two even parts, and smooth it."""
    mask = start.astype(np.uint8)
    for turn in range(ROUNDS):
        outside, inside = (cv2.mean(plane, side)[0] for side in (1 - mask, mask))
        down, right = np.gradient(mask.astype(np.float32))
        moving = (down != 0) | (right != 0)
        mask[moving] = abs(plane[moving] - inside) < abs(plane[moving] - outside)
        mask = _fill(_trim(mask)) if turn % 2 else _trim(_fill(mask))
    return mask > 0


def _trim(mask: Array) -> Array:
    """Keep the pixels that are the middle of three in some line."""
    return np.asarray(np.max([cv2.erode(mask, line, borderValue=(0,)) for line in _LINES], axis=0))


def _fill(mask: Array) -> Array:
    """Add the pixels through which every line of three meets the mask."""
    return np.asarray(np.min([cv2.dilate(mask, line) for line in _LINES], axis=0))
