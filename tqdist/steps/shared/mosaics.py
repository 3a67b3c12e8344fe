"""Tells a mask of tissue from the one that only leaves out a mosaic's gaps."""

import numpy as np

from tqdist.image import ImageInfo
from tqdist.tiles import Tiles


def knows_tissue(tiles: Tiles, info: ImageInfo) -> bool:
    """Return whether the tiles keep to tissue, and not merely to the fields of a mosaic."""
    if tiles.mask is None or not info.fields:
        return tiles.mask is not None
    return not np.array_equal(tiles.mask.coarse, info.scanned(info.overview_level))
