"""Outlines as runs of pixels, whose size follows a perimeter and not an area.

A position counts pixels in raster order: y × width + x. A pixel is inside an outline if its centre
is, and one whose centre is on a border goes to the right or below, so neighbours never share it.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import shapely

from tqdist.raster import Array, Enlarged, Held, Window


def runs_of(outline: shapely.Geometry, shape: tuple[int, int]) -> Array:
    """Return the (run, 2) first and past-the-last positions of the pixels inside an outline."""
    xy, ring = shapely.get_coordinates(
        shapely.get_rings(shapely.get_parts(outline)), return_index=True
    )
    edges = np.stack([xy[:-1], xy[1:]], axis=1)[ring[:-1] == ring[1:]] - 0.5
    # Downwards always, so that two outlines round the edge that they share alike.
    edges = np.where((edges[:, 0, 1] > edges[:, 1, 1])[:, None, None], edges[:, ::-1], edges)
    first, last = np.ceil(edges[..., 1]).clip(0, shape[0]).astype(np.int64).T
    rows = spanned(first, last)
    (x0, y0), (x1, y1) = edges.repeat(last - first, axis=0).transpose(1, 2, 0)
    columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, shape[1]).astype(np.int64)
    runs = np.sort(rows * shape[1] + columns).reshape(-1, 2)
    return np.asarray(runs[runs[:, 0] < runs[:, 1]])


def spanned(starts: Array, stops: Array) -> Array:
    """Return the whole numbers of several ranges, one range after another."""
    lengths = stops - starts
    return np.asarray(np.arange(lengths.sum()) + (stops - lengths.cumsum()).repeat(lengths))


def share_on_tissue(runs: Array, mask: Enlarged, tissue_before: Array) -> float:
    """Return the share of some runs' pixels that lie on tissue, given `running_count(mask)`."""
    rows, first = np.divmod(runs[:, 0], mask.shape[1])
    lengths = runs[:, 1] - runs[:, 0]
    blocks, rest = np.divmod([first, first + lengths], mask.factor)
    rows = rows // mask.factor
    before, after = (tissue_before[rows, blocks + step] for step in (0, 1))
    start, stop = before * mask.factor + (after - before) * rest
    return float((stop - start).sum() / max(lengths.sum(), 1))


def running_count(mask: Enlarged) -> Array:
    """Return how many blocks of tissue lie left of each block, and of two more past the edge."""
    return np.pad(mask.coarse != 0, ((0, 0), (1, 1))).cumsum(axis=1)


class Runs(Held):
    """A (y, x) raster that keeps each of `values` from one of `starts` until the next."""

    def __init__(self, starts: Array, values: Array, shape: tuple[int, int]) -> None:
        self.starts, self.shape = starts, shape
        self.values = values.astype(np.min_scalar_type(values.max()))
        self.dtype = self.values.dtype

    def at(self, rows: Array, columns: Array) -> Array:
        """Return the values of some pixels."""
        runs = self.starts.searchsorted(rows * self.shape[1] + columns, "right") - 1
        return np.asarray(self.values[runs])

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send only the runs under the window."""
        left = np.arange(window.y0, window.y1) * self.shape[1] + window.x0
        first = self.starts.searchsorted(left, "right") - 1
        last = self.starts.searchsorted(left + window.shape[1])
        runs, rows = spanned(first, last), np.arange(len(left)).repeat(last - first)
        starts = rows * window.shape[1] + (self.starts[runs] - left[rows]).clip(min=0)
        return partial(_unpack, starts, self.values[runs], window.shape)


def _unpack(starts: Array, values: Array, shape: tuple[int, int]) -> Array:
    return values.repeat(np.diff(starts, append=shape[0] * shape[1])).reshape(shape)


def common_runs(outlines: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Cut the image wherever any outline's runs do. Return the cuts, and each outline's pieces."""
    cuts = np.sort(np.concatenate([[0], *(runs.ravel() for runs in outlines)]))
    starts = cuts[np.diff(cuts, prepend=-1) > 0]  # np.unique hashes, which is many times slower.
    return starts, [spanned(*starts.searchsorted(runs.T)) for runs in outlines]
