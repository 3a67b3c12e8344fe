"""Haematoxylin and DAB under the Beer-Lambert law (Ruifrok and Johnston, 2001).

An optical density here is -ln(light passed / light given), and an amount of dye is the length of
its density over red, green and blue.
"""

import numpy as np
from numpy.typing import ArrayLike

from tqdist.raster import Array

HAEMATOXYLIN = (0.650, 0.704, 0.286)
DAB = (0.268, 0.570, 0.776)
_LEAST_LIGHT = 1 / 255


def optical_density(rgb: Array, white: ArrayLike = 255.0) -> Array:
    """Return the float32 density of each value, given the value of bare glass. Black is finite."""
    passed = np.divide(rgb, white, dtype=np.float32)
    return np.asarray(-np.log(passed.clip(_LEAST_LIGHT, 1, out=passed), out=passed))


def separate(rgb: Array, white: float = 255.0) -> Array:
    """Return the (2, y, x) amounts of haematoxylin and DAB in a (3, y, x) image."""
    stains = np.array([HAEMATOXYLIN, DAB, np.cross(HAEMATOXYLIN, DAB)])
    return _combined(optical_density(rgb, white), np.linalg.inv(stains)[:, :2])


def transmit(amounts: Array, stains: ArrayLike = (HAEMATOXYLIN, DAB)) -> Array:
    """Return the (3, y, x) share of light that passes (dye, y, x) amounts of (dye, 3) stains."""
    return np.asarray(np.exp(-_combined(amounts, stains)))


def _combined(planes: Array, weights: ArrayLike) -> Array:
    # A matrix product would round differently with the shape of the tile.
    rows = np.asarray(weights, np.float32)[..., None, None]
    return np.asarray(sum(row * plane for row, plane in zip(rows, planes, strict=True)))
