"""The only code that knows about chunks: kernels mapped over tiles, with the same answer on any."""

from tqdist.tiles.graph import Tile
from tqdist.tiles.operations import Tiles

__all__ = ["Tile", "Tiles"]
