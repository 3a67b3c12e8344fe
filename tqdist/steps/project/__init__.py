"""Flattens a z-stack and picks a time point, so that later steps see one plane per channel."""

from tqdist.steps.project.step import Project

__all__ = ["Project"]
