"""Measurements of labelled objects, merged from each tile's sums."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import pandas as pd

from tqdist.raster import Array, Raster, Window
from tqdist.tiles.moments import Groups, Statistic, Sums, columns_from, merge, pixel_sums
from tqdist.tiles.operations import Tiles
from tqdist.tiles.runs import extents, find_pieces, pixels_by_piece
from tqdist.tiles.tile import Tile

_BOX = {"y0_px": np.minimum, "y1_px": np.maximum, "x0_px": np.minimum, "x1_px": np.maximum}


def measure(
    tiles: Tiles,
    labels: Raster,
    channels: Raster | None = None,
    *,
    names: Sequence[str] | None = None,
    statistics: Sequence[Statistic] = ("mean",),
    box: bool = False,
) -> pd.DataFrame:
    """Return one row for each id on tissue, ascending. An object need not be connected.

    The columns are `label`, the centroid `y_px` and `x_px`, and `area_px`; with `box`, the
    `Window` as `y0_px`, `y1_px`, `x0_px` and `x1_px`; then `<statistic>_<name>` for each plane of
    `channels`, and `correlation_<name>_<name>` for each pair. Names default to 0, 1 and so on.

    `sd` divides by n - 1, and `kurtosis` is 3 for a normal distribution. What is undefined, such
    as a flat object's correlation or anything over a NaN pixel, is NaN. Geometry, `min`, `max` and
    the `sum` and `mean` of integers are identical at any chunk size; the rest agrees to rounding.
    """
    inputs = (labels,) if channels is None else (labels, channels)
    planes = 0 if channels is None else int(np.prod(channels.shape[:-2]))
    kernel = partial(_measure_tile, statistics=statistics)
    found = sorted(tiles.gather(kernel, *inputs), key=lambda each: each[0])
    if not found:  # No tissue: an empty tile still gives the columns.
        corner = Window(0, 1, 0, 1)
        found = [kernel(Tile(corner, corner), np.zeros((1, 1), int), np.zeros((planes, 1, 1)))]
    ids, shapes, sums = zip(*(each[1:] for each in found), strict=True)
    objects = Groups(np.concatenate(ids))
    parts = _concatenated(shapes)
    area = objects.sum(parts["area"])
    table = {
        "label": objects.ids.astype(np.int64),
        "y_px": objects.sum(parts["y"]) / area,
        "x_px": objects.sum(parts["x"]) / area,
        "area_px": area.astype(np.int64),
        **{edge: objects.extreme(pick, parts[edge]) for edge, pick in _BOX.items() if box},
    }
    if planes:
        merged = merge(_concatenated(sums), parts["area"], objects)
        table |= columns_from(merged, area, names or list(map(str, range(planes))), statistics)
    return pd.DataFrame(table)


def _concatenated(parts: Sequence[Sums]) -> Sums:
    return {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}


def _measure_tile(
    tile: Tile, labels: Array, channels: Array | None = None, *, statistics: Collection[Statistic]
) -> tuple[Window, Array, Sums, Sums]:
    """Return a tile's ids with their sums of position and of intensity, from runs along rows."""
    labels, (top, _, left, _) = tile.on_tissue(labels), tile.core
    runs, pieces, ids = find_pieces(labels)
    found = extents(runs, pieces)
    edges = (found.y0 + top, found.y1 + top, found.x0 + left, found.x1 + left)
    shape = {
        "area": found.area,
        "y": found.y_sum + top * found.area,
        "x": found.x_sum + left * found.area,
        **dict(zip(_BOX, edges, strict=True)),
    }
    if channels is None or not len(channels):
        return tile.core, ids, shape, {}
    values = pixels_by_piece(runs, pieces, found.area, channels.reshape(-1, *labels.shape))
    return tile.core, ids, shape, pixel_sums(values, found.area, statistics)
