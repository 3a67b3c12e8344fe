"""Spectral unmixing: from a cube of bands to one channel per fluorophore."""

from tqdist.steps.unmix.step import Unmix

__all__ = ["Unmix"]
