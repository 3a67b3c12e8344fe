"""A second look at all that the kinds would remove, in case it is cells with both markers.

A mixture can cut the likeliest cells into a kind of their own, with a narrow range of colour, and
every other cell then resembles that kind. Taken together again, they show what they are: their
channels differ in structure, and their colours have no peak.
"""

import numpy as np

from tqdist.raster import Array
from tqdist.steps.autofluorescence.features import Features

# Smoothing cuts the SD of white noise 3.5-fold, so where nothing else differs the gain is near 1.2.
NOISE_GAIN, TYPICAL_NOISE_GAIN = 0.85, 1.05
NEAR_COLOUR, FAR_COLOUR = 0.12, 0.48
"""Differences in the log ratio of two channels. Without a peak, a quarter of the pairs that are
within the second are within the first."""
PRIOR_PAIRS = 20
PEAKEDNESS, DEMANDED_Z = (0.32, 0.45), np.arctanh([0.991, 0.83])
"""The less peaked the colours, the better the smoothed channels must correlate."""


def like_cells(features: Features, flags: Array) -> Array:
    """Return which of the flagged candidates are to be spared."""
    gain = np.zeros(len(flags)) if features.gain is None else features.gain
    only_noise = flags & (gain > NOISE_GAIN)
    # Otherwise these are just the dimmest of the rest, in which noise hides the structure.
    apart = only_noise.any() and np.median(gain[only_noise]) > TYPICAL_NOISE_GAIN
    doubted = flags & ~(only_noise & apart)
    if not doubted.any():
        return doubted
    demanded = np.interp(_peakedness(features.colour[doubted]), PEAKEDNESS, DEMANDED_Z)
    return np.asarray(doubted & (np.median((features.z + gain)[doubted]) < demanded))


def _peakedness(colour: Array) -> float:
    """Return the share of similar pairs of (object, axis) colours that are nearly the same."""
    axes = np.sort(colour.T)
    near, far = (
        np.mean([_pairs_within(axis, reach) for axis in axes])
        for reach in (NEAR_COLOUR, FAR_COLOUR)
    )
    # A handful of objects cannot show that they have no peak.
    return float((near + PRIOR_PAIRS * PEAKEDNESS[1]) / (far + PRIOR_PAIRS))


def _pairs_within(ascending: Array, reach: float) -> int:
    later = np.searchsorted(ascending, ascending + reach) - np.arange(1, len(ascending) + 1)
    return int(later.sum())
