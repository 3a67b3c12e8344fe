"""New ids for a label raster, with each task sent only the ids of its own tile."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tqdist.raster import Array, Raster, Window
from tqdist.tiles.graph import Mapped
from tqdist.tiles.operations import Tiles
from tqdist.tiles.tile import Tile

_STRIP_ROWS = 16


class Lookup(NamedTuple):
    """One tile's ids, ascending, and what each becomes. Any other id becomes 0."""

    old: Array
    new: Array

    def apply(self, ids: Array, out: Array) -> None:
        """Write the new value of every pixel to `out`, which holds zeros."""
        highest = int(ids.max(initial=self.old[-1]))
        if highest <= ids.size:
            dense = np.zeros(highest + 1, self.new.dtype)
            dense[self.old] = self.new
            # `take` widens its indices first, which costs least while they fit in the cache.
            for y in range(0, len(ids), _STRIP_ROWS):
                dense.take(ids[y : y + _STRIP_ROWS], out=out[y : y + _STRIP_ROWS], mode="wrap")
            return
        places = np.flatnonzero(ids != 0)
        found = ids.ravel()[places]
        starts = np.flatnonzero(np.diff(found, prepend=found.dtype.type(0)))
        at = np.searchsorted(self.old, found[starts]).clip(max=len(self.old) - 1)
        new = np.where(self.old[at] == found[starts], self.new[at], self.new.dtype.type(0))
        out.put(places, new.repeat(np.diff(starts, append=len(found))))


class Renumbered(Raster):
    """A (y, x) raster of ids seen through one lookup per tile. Empty tiles are never read."""

    def __init__(
        self, ids: Raster, chunk_px: int, lookups: Mapping[Window, Lookup], dtype: np.dtype[Any]
    ) -> None:
        self.ids, self.chunk_px = ids, chunk_px
        self.shape, self.dtype, self.grain = ids.shape, dtype, ids.grain
        self.lookups = {
            core: Lookup(old[new != 0], new[new != 0])
            for core, (old, new) in lookups.items()
            if new.any()
        }

    def read(self, window: Window) -> Array:
        """Return any window, whatever tiles it crosses."""
        return self.reader(window)()

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send only the lookups of the tiles under the window."""
        parts = []
        for piece in window.split(self.chunk_px, self.chunk_px):
            if lookup := self.lookups.get(tile_around(piece, self.chunk_px, self.shape)):
                parts.append((piece.within(window), self.ids.reader(piece), lookup))
        return partial(_look_up, parts, window.shape, self.dtype)


def tile_around(window: Window, chunk_px: int, shape: tuple[int, ...]) -> Window:
    """Return the whole tiles that a window touches."""
    return window.coarsen(chunk_px).scale(chunk_px).clip(Window.covering(shape))


def relabel(tiles: Tiles, labels: Raster, table: Array) -> Raster:
    """Return `table[labels]` as a lazy raster of the table's type; 0 stays 0.

    An id that the table sends to 0 is dropped, so a table of flags paints the chosen objects.
    """
    if isinstance(labels, Renumbered):
        lookups = {core: Lookup(old, table[new]) for core, (old, new) in labels.lookups.items()}
        return Renumbered(labels.ids, labels.chunk_px, lookups, table.dtype)
    labels = tiles.keep(labels) if isinstance(labels, Mapped) else labels
    found = tiles.everywhere.gather(_first_pixels, labels)
    lookups = {core: Lookup(ids, table[ids]) for core, ids, _, _ in found}
    return Renumbered(labels, tiles.chunk_px, lookups, table.dtype)


def select(tiles: Tiles, labels: Raster, chosen: Array) -> Raster:
    """Keep the objects whose flag is set, `chosen[0]` being id 1, and number them from 1."""
    table = np.zeros(len(chosen) + 1, np.uint32)
    table[1:][chosen] = np.arange(1, np.count_nonzero(chosen) + 1)
    return relabel(tiles, labels, table)


def in_raster_order(tiles: Tiles, labels: Raster) -> tuple[Raster, Array]:
    """Number any positive ids from 1, in raster order of each object's first pixel.

    Returns the uint32 raster and the former ids in their new order, whose length is the count.
    The labels are computed once. They need not be connected, and are not cut to the tissue.
    """
    labels = tiles.keep(labels) if isinstance(labels, Mapped) else labels
    found = list(tiles.everywhere.gather(_first_pixels, labels))
    ids, ys, xs = (np.concatenate([each[column] for each in found]) for column in (1, 2, 3))
    seen = ids[np.lexsort((xs, ys))]
    distinct, first = np.unique(seen, return_index=True)
    order = np.argsort(first)
    new = (np.argsort(order) + 1).astype(np.uint32)
    lookups = {core: Lookup(old, new[np.searchsorted(distinct, old)]) for core, old, _, _ in found}
    return Renumbered(labels, tiles.chunk_px, lookups, new.dtype), distinct[order]


def _first_pixels(tile: Tile, labels: Array) -> tuple[Window, Array, Array, Array]:
    """Return a tile's ids, ascending, and the image's y and x of the first pixel of each."""
    starts = labels != 0
    starts[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    ys, xs = np.divmod(np.flatnonzero(starts), starts.shape[1])
    ids, first = np.unique(labels[ys, xs], return_index=True)
    return tile.core, ids, ys[first] + tile.core.y0, xs[first] + tile.core.x0


def _look_up(
    parts: list[tuple[tuple[slice, slice], Callable[[], Array], Lookup]],
    shape: tuple[int, int],
    dtype: np.dtype[Any],
) -> Array:
    pixels = np.zeros(shape, dtype)
    for place, read, lookup in parts:
        lookup.apply(read(), pixels[place])
    return pixels
