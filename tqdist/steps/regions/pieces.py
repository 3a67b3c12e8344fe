"""The connected pieces of regions, as a label image and a table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import shapely

from tqdist.image import ImageInfo
from tqdist.raster import Enlarged
from tqdist.steps.regions.areas import on_tissue_px
from tqdist.steps.regions.runs import Runs, common_runs, runs_of


def label_pieces(
    outlines: Mapping[str, shapely.Geometry], info: ImageInfo, mask: Enlarged | None
) -> tuple[Runs, pd.DataFrame]:
    """Return the pieces in raster order. Where two overlap, the label image shows the smaller."""
    shape = info.shape.y, info.shape.x
    pieces, owners = shapely.get_parts(np.array([*outlines.values()], object), return_index=True)
    runs = [runs_of(piece, shape) for piece in pieces]
    order = np.argsort([each[0, 0] if len(each) else np.inf for each in runs], kind="stable")
    pieces, owners, runs = pieces[order], owners[order], [runs[index] for index in order]
    starts, covered = common_runs(runs)
    labels = np.zeros(len(starts), np.uint32)
    for index in np.argsort(-shapely.area(pieces), kind="stable"):
        labels[covered[index]] = index + 1
    x_px, y_px = shapely.get_coordinates(shapely.centroid(pieces)).T - 0.5
    area_px = on_tissue_px(list(pieces), runs, mask)
    table = {
        "label": np.arange(1, len(pieces) + 1),
        "y_px": y_px,
        "x_px": x_px,
        "region": pd.array(np.array(list(outlines), object)[owners], "str"),
        "area_px": area_px,
        "area_um2": area_px * info.pixel_area_um2,
        "outline": pd.array(shapely.to_wkt(pieces, rounding_precision=-1), "str"),
    }
    return Runs(starts, labels, shape), pd.DataFrame(table)
