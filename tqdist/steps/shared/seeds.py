"""Label images from kernels that name each object after one of its pixels, its seed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tqdist.raster import Array, Raster
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.renumbering import in_raster_order


def label_by_seed(
    tiles: Tiles, kernel: Callable[[Array], Array], plane: Raster, halo_px: int
) -> Raster:
    """Return ids in raster order, from a kernel that gives 1 + the flat index of each seed.

    Tiles need no stitching, since both sides of a seam name the same seed. An object whose seed
    is off the tissue is dropped.
    """
    height, width = plane.shape[-2:]
    placed = partial(_placed, kernel, width)
    dtype = np.uint32 if height * width < 2**32 else np.int64
    return in_raster_order(tiles, tiles.map_placed(placed, plane, dtype=dtype, halo_px=halo_px))[0]


def _placed(kernel: Callable[[Array], Array], width: int, tile: Tile, pixels: Array) -> Array:
    seeds = kernel(pixels)
    found = seeds != 0
    y, x = np.divmod(seeds[found] - 1, pixels.shape[-1])
    seeds[found] = ((y + tile.padded.y0) * width + x + tile.padded.x0 + 1) * tile.inside()[y, x]
    return seeds
