"""One label image for the spots of all probes, each drawn as a small disc."""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import ceil

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tqdist.raster import Array, Held, Raster, Window
from tqdist.tiles import Tiles
from tqdist.tiles.renumbering import in_raster_order


def mark_spots(
    tiles: Tiles, spots: pd.DataFrame, shape: tuple[int, ...], radius_px: float
) -> tuple[Raster, pd.DataFrame]:
    """Return the label image of some spots, and their table in its order, with `label` first."""
    pixels = _apart(np.rint(spots[["y_px", "x_px"]].to_numpy(float)).astype(int), shape)
    labels, former = in_raster_order(tiles, _Discs(pixels, shape, radius_px))
    table = spots.iloc[former.astype(int) - 1].reset_index(drop=True)
    table.insert(0, "label", np.arange(1, len(table) + 1))
    return labels, table


def _apart(pixels: Array, shape: tuple[int, ...]) -> Array:
    """Move a spot that shares its pixel with another probe's, as in a fusion, so that both show."""
    places = np.ravel_multi_index(tuple(pixels.T), shape)
    taken = set(places.tolist())
    for index in np.flatnonzero(pd.Index(places).duplicated()):
        start = int(places[index])
        step = 1 if start % shape[1] < shape[1] / 2 else -1
        places[index] = free = next(place for place in count(start, step) if place not in taken)
        taken.add(free)
    return np.column_stack(np.unravel_index(places, shape))


class _Discs(Held):
    """The number from 1 of the nearest centre within a radius."""

    def __init__(self, centres: Array, shape: tuple[int, ...], radius_px: float) -> None:
        self.centres, self.tree, self.radius_px = centres, KDTree(centres), radius_px
        self.shape, self.dtype = shape, np.dtype(np.uint32)

    def reader(self, window: Window) -> Callable[[], Array]:
        middle = (window.y0 + window.y1) / 2, (window.x0 + window.x1) / 2
        reach_px = max(window.shape) / 2 + self.radius_px + 1
        near = np.array(self.tree.query_ball_point(middle, reach_px, p=np.inf), int)
        centres = self.centres[near] - (window.y0, window.x0)
        return partial(_draw, near + 1, centres, window.shape, self.radius_px)


def _draw(ids: Array, centres: Array, shape: tuple[int, int], radius_px: float) -> Array:
    canvas = np.zeros(shape, np.uint32)
    steps = np.argwhere(np.ones((2 * ceil(radius_px) + 1,) * 2)) - ceil(radius_px)
    lengths = np.hypot(*steps.T)
    # A step moves each centre to a pixel of its own, so the nearest step to come last wins.
    for step in steps[np.argsort(lengths, kind="stable")[: (lengths <= radius_px).sum()]][::-1]:
        inside = ((centres + step >= 0) & (centres + step < shape)).all(axis=1)
        canvas[*(centres[inside] + step).T] = ids[inside]
    return canvas
