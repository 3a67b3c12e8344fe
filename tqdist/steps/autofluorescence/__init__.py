"""Finds and removes autofluorescence after acquisition: AFid (Baharlou et al.)."""

from tqdist.steps.autofluorescence.step import Autofluorescence

__all__ = ["Autofluorescence"]
