"""The squares of the focus map, and sums over them that any chunking adds up alike."""

from dataclasses import dataclass

import cv2
import numpy as np

from tqdist.raster import Array, Enlarged, Window

SQUARES_PER_SIDE = 64
SMALLEST_SQUARE_PX = 4
LARGEST_SQUARE_PX = 256


@dataclass(frozen=True)
class Grid:
    """Squares counted from pixel (0, 0); the last of each row and column may be cut short."""

    image_shape: tuple[int, int]
    side_px: int

    @classmethod
    def over(cls, height: int, width: int) -> "Grid":
        """Return the grid that suits an image: its squares' side is a power of two."""
        side_px = 2 ** ((max(height, width) - 1) // SQUARES_PER_SIDE).bit_length()
        return cls((height, width), min(max(side_px, SMALLEST_SQUARE_PX), LARGEST_SQUARE_PX))

    @property
    def shape(self) -> tuple[int, int]:
        """How many rows and columns of squares there are."""
        return Window.covering(self.image_shape).coarsen(self.side_px).shape

    def sums(self, values: Array, window: Window) -> Array:
        """Return the sum in each square that a window touches, from the window's values."""
        tops, lefts = self.starts(window)
        bands = np.split(values, tops[1:])
        rows = np.vstack([cv2.reduce(band, 0, cv2.REDUCE_SUM, dtype=cv2.CV_64F) for band in bands])
        return np.add.reduceat(rows, lefts, axis=1)

    def starts(self, window: Window) -> list[Array]:
        """Return the rows and the columns of a window at which its squares begin."""
        sides = zip((window.y0, window.x0), window.shape, strict=True)
        return [np.arange(-(at % self.side_px), n, self.side_px).clip(min=0) for at, n in sides]

    def areas_px(self) -> Array:
        """Return each square's area."""
        return np.outer(*(np.diff(edges) for edges in self._edges()))

    def centres_px(self) -> tuple[Array, Array]:
        """Return the y of each row's centre, and the x of each column's."""
        y, x = ((edges[:-1] + edges[1:] - 1) / 2 for edges in self._edges())
        return y, x

    def covered_px(self, mask: Enlarged) -> Array:
        """Return how many pixels of each square a mask covers."""
        table: Array = cv2.integral((mask.coarse != 0).view(np.uint8))
        for edges in self._edges():
            # Sums up to each edge, where the last block counts only as far as the edge.
            block, rest = np.divmod(edges, mask.factor)
            before, after = (table[at].astype(float) for at in (block, block + (rest > 0)))
            table = np.diff(before * mask.factor + (after - before) * rest[:, None], axis=0).T
        return table

    def enlarge(self, values: Array) -> Enlarged:
        """Return one value per square as a full-resolution raster."""
        return Enlarged(values, self.side_px, self.image_shape)

    def _edges(self) -> list[Array]:
        return [np.append(np.arange(0, side, self.side_px), side) for side in self.image_shape]
