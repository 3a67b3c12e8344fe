"""An image's focus map as a table and a label image, and its row of the stack table."""

import numpy as np
import pandas as pd

from tqdist.raster import Array
from tqdist.steps.base import Result
from tqdist.steps.focus.grid import Grid
from tqdist.steps.focus.sharpness import Detail, softest

BLURRED_SHARE = 0.5
"""A square is `blurred` under this share of the sharpest tenth of its image, if also soft."""
SOFT_SQUARE = 2.3


def describe(
    grid: Grid, detail: Detail, scores: Array, scored_px: Array, tissue_px: Array
) -> Result:
    """Return the result, from each square's sum of scores, its scored area and its tissue."""
    squares = detail.of_squares()
    known, listed = ~np.isnan(squares), (scored_px > 0) | (tissue_px > 0)
    best = np.quantile(squares[known], 0.9) if known.any() else np.nan
    y_px, x_px = np.meshgrid(*grid.centres_px(), indexing="ij")
    labels = (listed.cumsum().reshape(grid.shape) * listed).astype(np.min_scalar_type(listed.sum()))
    columns = {
        "label": labels.astype(np.int64),
        "y_px": y_px,
        "x_px": x_px,
        "side_px": np.full(grid.shape, grid.side_px),
        "tissue_px": tissue_px.astype(np.int64),
        "focus_value": scores / np.where(scored_px > 0, scored_px, np.nan),
        "sharpness": squares,
        "blurred": squares < min(BLURRED_SHARE * best, SOFT_SQUARE),
    }
    row = {
        "focus_value": float(scores.sum() / (scored_px.sum() or np.nan)),
        "sharpness": detail.of_whole() if tissue_px.any() else np.nan,
        "softest": softest(squares, tissue_px),
        "unmeasured_fraction": float(tissue_px[~known].sum() / (tissue_px.sum() or np.nan)),
    }
    objects = pd.DataFrame({name: values[listed] for name, values in columns.items()})
    return Result(totals=[row], objects=objects, labels=grid.enlarge(labels))


def blurred_fraction(objects: pd.DataFrame, limit: float) -> float:
    """Return the share of the measurable tissue whose sharpness is under a limit."""
    squares, tissue_px = (objects[name].to_numpy(float) for name in ("sharpness", "tissue_px"))
    return float(tissue_px[squares < limit].sum() / (tissue_px[squares > 0].sum() or np.nan))
