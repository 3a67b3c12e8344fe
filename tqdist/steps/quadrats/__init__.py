"""Measures tissue square by square, and compares squares with and without spots."""

from tqdist.steps.quadrats.step import Quadrats

__all__ = ["Quadrats"]
