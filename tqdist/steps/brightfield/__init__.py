"""Artificial H-DAB brightfield from a nuclear stain and one fluorescent marker."""

from tqdist.steps.brightfield.step import Brightfield

__all__ = ["Brightfield"]
