"""FISH copy number in tissue sections (Macintyre et al., FrenchFISH), from counts or images."""

from tqdist.steps.fish.counts import fish_counts
from tqdist.steps.fish.step import Fish

__all__ = ["Fish", "fish_counts"]
