"""The share of each region that is positive for a marker."""

from tqdist.steps.positive_area.step import PositiveArea

__all__ = ["PositiveArea"]
