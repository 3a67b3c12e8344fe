"""Finds the tissue, which later steps keep to."""

from tqdist.steps.tissue.step import Tissue

__all__ = ["Tissue"]
