"""Connected components across tiles: each tile is labelled alone, then joined at the seams."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tqdist.raster import Array, Raster, Window
from tqdist.tiles.operations import Tiles
from tqdist.tiles.renumbering import Lookup, Renumbered, tile_around
from tqdist.tiles.tile import Tile


def label(
    tiles: Tiles,
    foreground: Raster,
    *,
    connectivity: Literal[4, 8] = 8,
    min_area_px: int = 1,
    max_area_px: int | None = None,
) -> tuple[Raster, int]:
    """Return the connected non-zero pixels on tissue as a lazy uint32 raster, and their count.

    The ids are those of `scipy.ndimage.label` on the whole image: raster order of each object's
    first pixel, counted after the inclusive size limits. `foreground` is computed once.
    """
    width = foreground.shape[1]
    limits = (min_area_px, foreground.shape[0] * width if max_area_px is None else max_area_px)
    kept = tiles.keep(tiles.map(_is_set, foreground, dtype=np.uint8))
    survey = partial(_survey, connectivity=connectivity, limits=limits, width=width)
    surveys = [each for each in tiles.gather(survey, kept) if each]
    ids = _number(surveys, _join(surveys, kept.shape, connectivity), limits)
    lookups = {each.core: Lookup(each.pieces, new) for each, new in zip(surveys, ids, strict=True)}
    pieces = _Pieces(kept, tiles.chunk_px, connectivity)
    count = max((int(new.max()) for new in ids), default=0)
    return Renumbered(pieces, tiles.chunk_px, lookups, np.dtype(np.uint32)), count


class _Survey(NamedTuple):
    """The pieces of one tile that may be, or belong to, an object of a wanted size."""

    core: Window
    pieces: Array
    areas: Array
    firsts: Array
    """Where each piece's first pixel comes in the image's raster order."""
    borders: tuple[Array, ...]
    """The top, bottom, left and right lines, as positions in `pieces`; -1 on background."""


class _Pieces(Raster):
    """Each tile's own components. A window must lie within one tile."""

    def __init__(self, foreground: Raster, chunk_px: int, connectivity: int) -> None:
        self.foreground, self.connectivity = foreground, connectivity
        self.shape, self.dtype, self.grain = foreground.shape, np.dtype(np.int32), (chunk_px,) * 2

    def read(self, window: Window) -> Array:
        return self.reader(window)()

    def reader(self, window: Window) -> Callable[[], Array]:
        core = tile_around(window, self.grain[0], self.shape)
        read = self.foreground.reader(core)
        return partial(_cut_pieces, read, self.connectivity, window.within(core))


def _is_set(pixels: Array) -> Array:
    return np.asarray(pixels != 0)


def _pieces(foreground: Array, connectivity: int) -> tuple[int, Array]:
    # Of OpenCV's algorithms, only SAUF promises ids in raster order.
    return cv2.connectedComponentsWithAlgorithm(foreground, connectivity, cv2.CV_32S, cv2.CCL_SAUF)


def _cut_pieces(read: Callable[[], Array], connectivity: int, cut: tuple[slice, slice]) -> Array:
    return _pieces(read(), connectivity)[1][cut]


def _survey(
    tile: Tile, foreground: Array, *, connectivity: int, limits: tuple[int, int], width: int
) -> _Survey | None:
    count, labels = _pieces(foreground, connectivity)
    places = np.flatnonzero(foreground != 0)
    ids = labels.ravel()[places]
    areas = np.bincount(ids, minlength=count)
    lines = (labels[0], labels[-1], labels[:, 0], labels[:, -1])
    # Specks that lie wholly inside the tile end here, so noise costs the driver no memory.
    wanted = (limits[0] <= areas) & (areas <= limits[1])
    wanted[np.concatenate(lines)] = True
    wanted[0] = False
    pieces = np.flatnonzero(wanted).astype(np.int32)
    if not len(pieces):
        return None
    y, x = np.divmod(places[np.searchsorted(np.maximum.accumulate(ids), pieces)], labels.shape[1])
    firsts = (y + tile.core.y0) * width + x + tile.core.x0
    position = np.cumsum(wanted, dtype=np.int32) - 1
    return _Survey(tile.core, pieces, areas[pieces], firsts, tuple(position[at] for at in lines))


def _seams(surveys: Sequence[_Survey], shape: tuple[int, ...]) -> Iterator[Array]:
    """Yield the two lines of pieces that face each other along each seam of the whole image."""
    starts = np.cumsum([0, *(len(each.pieces) for each in surveys)])
    sides = defaultdict(list)
    for start, survey in zip(starts, surveys, strict=False):
        (y0, y1, x0, x1), (top, bottom, left, right) = survey.core, survey.borders
        sides[0, y0].append((0, slice(x0, x1), start, top))
        sides[0, y1].append((1, slice(x0, x1), start, bottom))
        sides[1, x0].append((0, slice(y0, y1), start, left))
        sides[1, x1].append((1, slice(y0, y1), start, right))
    for (axis, _), lines in sides.items():
        seam = np.full((2, shape[1 - axis]), -1)
        for side, span, start, line in lines:
            seam[side, span] = np.where(line < 0, -1, line + start)
        yield seam


def _join(surveys: Sequence[_Survey], shape: tuple[int, ...], connectivity: int) -> Array:
    """Return, for every piece of every tile, the object that it belongs to."""
    links = [np.empty((2, 0), int)]
    for one, other in _seams(surveys, shape):
        diagonals = [(one[1:], other[:-1]), (one[:-1], other[1:])] if connectivity == 8 else []
        pairs = np.hstack([(one, other), *diagonals])
        pairs = pairs[:, (pairs >= 0).all(axis=0)]
        links.append(pairs[:, np.diff(pairs, prepend=-1).any(axis=0)])
    ends, count = np.hstack(links), sum(len(each.pieces) for each in surveys)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    objects: Array = connected_components(graph, directed=False)[1]
    return objects


def _number(surveys: Sequence[_Survey], objects: Array, limits: tuple[int, int]) -> list[Array]:
    """Return the final ids of each tile's pieces; 0 where the object is too small or large."""
    if not surveys:
        return []
    areas = np.bincount(objects, np.concatenate([each.areas for each in surveys]))
    firsts = np.full(len(areas), np.iinfo(np.int64).max)
    np.minimum.at(firsts, objects, np.concatenate([each.firsts for each in surveys]))
    wanted = np.flatnonzero((limits[0] <= areas) & (areas <= limits[1]))
    ids = np.zeros(len(areas), np.uint32)
    ids[wanted[np.argsort(firsts[wanted])]] = np.arange(1, len(wanted) + 1)
    return np.split(ids[objects], np.cumsum([len(each.pieces) for each in surveys[:-1]], dtype=int))
