"""FISH copy number in tissue sections (Macintyre et al., FrenchFISH), from counts or images."""

from tqdist.steps.fish.counts import fish_counts

__all__ = ["fish_counts"]
