"""Joins the detections of several markers into cells, and counts their phenotypes by region."""

from tqdist.steps.phenotypes.step import Phenotypes

__all__ = ["Phenotypes"]
