"""The only code that knows about chunks: kernels mapped over tiles, with the same answer on any."""

from tqdist.tiles.operations import Tiles
from tqdist.tiles.tile import Tile

__all__ = ["Tile", "Tiles"]
