"""The `focus` step."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import ndimage as ndi

from tqdist.image import ChannelRef, Image
from tqdist.steps.base import Earlier, Result, Step, Tables, mask_of
from tqdist.steps.focus.grid import Grid
from tqdist.steps.focus.sharpness import sharpness
from tqdist.steps.focus.survey import Survey
from tqdist.steps.focus.verdicts import judge
from tqdist.steps.tissue import Tissue
from tqdist.tiles import Tiles


class Focus(Step):
    """Measure each section's sharpness, and flag those that fall below their neighbours."""

    kind: ClassVar[str] = "focus"
    summary_only: ClassVar[frozenset[str]] = frozenset({"group_by", "window"})
    columns: ClassVar[tuple[str, ...]] = ("focus_value", "sharpness", "softest", "blurred_fraction")

    method: Literal["sharpness", "paper"] = Field("sharpness", description="How to judge.")
    channel: ChannelRef | None = Field(None, description="Channel to measure. By default, all.")
    group_by: str | None = Field(None, description="Pattern on the name that tells stains apart.")
    window: int = Field(11, ge=3, description="Sections in the moving median.")

    def measure(self, image: Image, results: Mapping[str, Earlier], tiles: Tiles) -> Result:
        """Map the image's sharpness."""
        mask = tiles.mask or mask_of(Tissue().measure(image, {}, tiles))
        grid = Grid.over(*image.info.shape[-2:])
        sums = Survey(grid, "steerable", 15, 1).run(image.channels(), mask, tiles)
        area = grid.covered_px(mask)
        kept = area > 0
        pooled = sharpness(
            *(ndi.correlate(each, np.ones((3, 3)), mode="constant") for each in sums[1:]), 1
        )[kept]
        y, x = np.meshgrid(*grid.centres_px(), indexing="ij")
        objects = pd.DataFrame(
            {
                "label": np.arange(1, kept.sum() + 1),
                "y_px": y[kept],
                "x_px": x[kept],
                "focus_value": sums.score[kept] / area[kept],
                "sharpness": pooled,
                "blurred": pooled < 2,
            }
        )
        row = {
            "focus_value": sums.score.sum() / (area.sum() or np.nan),
            "sharpness": float(sharpness(*(each.sum() for each in sums[1:]), 1)),
            "softest": objects["sharpness"].quantile(0.1),
            "blurred_fraction": objects["blurred"].mean(),
        }
        labels = (kept.cumsum().reshape(kept.shape) * kept).astype(np.min_scalar_type(kept.sum()))
        return Result(totals=[row], objects=objects, labels=grid.enlarge(labels))

    def summarise(self, tables: Tables) -> pd.DataFrame:
        """Give every image a verdict."""
        return judge(tables.totals, self.window).assign(group="")
