"""What lies in each cell: the channels' means, spots and autofluorescence."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from tqdist.image import Image
from tqdist.raster import Array, Raster, Window
from tqdist.steps.base import Earlier
from tqdist.steps.spots.step import holds_spots
from tqdist.tiles import Tiles
from tqdist.tiles.measuring import measure

SHAPE_COLUMNS = ("area_px", "area_um2", "cell_area_px", "cell_area_um2", "y_px", "x_px")
MEAN_PREFIXES = ("mean_", "nuclear_mean_")
SUFFIXES = {"spots": "_count", "autofluorescence": "_fraction"}
"""Each earlier step of these kinds adds a column: its name, and this."""


def measure_cells(
    image: Image, nuclei: Raster, cells: Raster, results: Mapping[str, Earlier], tiles: Tiles
) -> pd.DataFrame:
    """Return one row for each nucleus. The position and `area_px` are the nucleus's own."""
    names, pixel_area_um2 = image.info.channel_names, image.info.pixel_area_um2
    inner, outer = (measure(tiles, each, image.channels(), names=names) for each in (nuclei, cells))
    means = [f"mean_{name}" for name in names]
    areas = {
        "area_um2": inner["area_px"] * pixel_area_um2,
        "cell_area_px": outer["area_px"],
        "cell_area_um2": outer["area_px"] * pixel_area_um2,
    }
    contents = {}
    for name, result in results.items():
        if holds_spots(result) and result.objects is not None:
            spots = measure(tiles, cells, _Points(result.objects, cells.shape), statistics=["sum"])
            contents[name + SUFFIXES["spots"]] = spots["sum_0"].astype(np.int64)
        else:
            removed = tiles.map(np.sign, result.more_labels["removed"], dtype=np.uint8)
            contents[name + SUFFIXES["autofluorescence"]] = measure(tiles, cells, removed)["mean_0"]
    nuclear = inner[means].add_prefix("nuclear_")
    parts = inner.drop(columns=means).assign(**areas), outer[means], nuclear
    return pd.concat(parts, axis=1).assign(**contents)


class _Points(Raster):
    """How many objects have their centre on each pixel."""

    def __init__(self, objects: pd.DataFrame, shape: tuple[int, ...]) -> None:
        centres = np.floor(objects[["y_px", "x_px"]].to_numpy(float) + 0.5).astype(int)
        self.ys, self.xs = centres[np.argsort(centres[:, 0])].T.copy()
        self.shape, self.dtype = shape, np.dtype(np.uint8)

    def read(self, window: Window) -> Array:
        return self.reader(window)()

    def reader(self, window: Window) -> Callable[[], Array]:
        rows = slice(*self.ys.searchsorted([window.y0, window.y1]))
        ys, xs = self.ys[rows] - window.y0, self.xs[rows] - window.x0
        within = (xs >= 0) & (xs < window.shape[1])
        return partial(_count_on_pixels, ys[within], xs[within], window.shape)


def _count_on_pixels(ys: Array, xs: Array, shape: tuple[int, int]) -> Array:
    counts = np.zeros(shape, np.uint8)
    np.add.at(counts, (ys, xs), 1)
    return counts
