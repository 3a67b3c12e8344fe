"""What lies in each cell: the channels' means, spots and autofluorescence."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tqdist.image import Image
from tqdist.raster import Raster
from tqdist.steps.base import Earlier
from tqdist.tiles import Tiles
from tqdist.tiles.measuring import measure
from tqdist.tiles.points import Points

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
        column = name + SUFFIXES[result.kind]
        if result.kind == "spots" and result.objects is not None:
            spots = Points(result.objects[["y_px", "x_px"]].to_numpy(float), cells.shape)
            counts = measure(tiles, cells, spots, statistics=["sum"])["sum_0"]
            contents[column] = counts.astype(np.int64)
        else:
            removed = tiles.map(np.sign, result.more_labels["removed"], dtype=np.uint8)
            contents[column] = measure(tiles, cells, removed)["mean_0"]
    nuclear = inner[means].add_prefix("nuclear_")
    parts = inner.drop(columns=means).assign(**areas), outer[means], nuclear
    return pd.concat(parts, axis=1).assign(**contents)
