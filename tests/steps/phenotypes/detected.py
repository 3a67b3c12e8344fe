"""Runs `phenotypes` on detections that are written down, not found."""

from types import SimpleNamespace

import pandas as pd

from tests.stepping import measure
from tests.steps.regions.drawn import blank
from tqdist.steps.phenotypes import Phenotypes

PANEL = {
    **dict.fromkeys(("CD3", "CD4", "CD8", "CD20"), "lymphocyte"),
    "GATA3": "nuclear",
    **dict.fromkeys(("CD68", "CD163"), "macrophage"),
}
IMAGE = blank(1000, 1000, pixel_size_um=0.4)


def detected(rows, panel=PANEL):
    """The result of a `cells` step, from rows of marker, y and x in µm."""
    table = pd.DataFrame(rows, columns=["marker", "y_px", "x_px"])
    table[["y_px", "x_px"]] = table[["y_px", "x_px"]].astype(float) / 0.4
    return {"cells": SimpleNamespace(kind="cells", objects=table, fitted={"markers": panel})}


def phenotyped(rows, regions=None, mask=None, panel=PANEL, **parameters):
    results = detected(rows, panel) | (regions or {})
    return measure(Phenotypes(**parameters), IMAGE, results=results, mask=mask)


def counts(rows, phenotypes, **parameters):
    return [row["count"] for row in phenotyped(rows, phenotypes=phenotypes, **parameters).totals]
