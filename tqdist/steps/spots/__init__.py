"""Counts diffraction-limited spots, such as single RNA molecules."""

from tqdist.steps.spots.step import Spots

__all__ = ["Spots"]
