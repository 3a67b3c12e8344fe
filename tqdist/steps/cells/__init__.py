"""Marker-positive cells, found by a small network in real or artificial H-DAB brightfield."""

from tqdist.steps.cells.step import Cells

__all__ = ["Cells"]
