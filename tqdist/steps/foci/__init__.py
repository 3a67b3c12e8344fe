"""Foci counting in thick tissue (Wadduwage et al., 2018)."""

from tqdist.steps.foci.step import Foci

__all__ = ["Foci"]
