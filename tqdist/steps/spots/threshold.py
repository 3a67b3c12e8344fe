"""Decides which peaks are spots, from a tally of all the peaks in an image."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from tqdist.raster import Array

FALSE_ALARM = 0.005
"""The chance that an image of pure noise, of any size, gives a spot."""
PIT_SHARE = 0.02
"""How many pits may pass for each spot. Texture makes about as many false spots."""
LEAST_CONTRAST = 6.0
"""Even spots that are packed as closely as they can be told apart reach this."""
CONTRAST_PER_SD = 4.0
"""On noise of any grain, `contrast` over this is rarer than a normal deviate."""

_BINS_PER_OCTAVE = 16
_SCORES = ["snr", "contrast", "height"]


class Thresholds(NamedTuple):
    """The least `snr`, `contrast` and `height` of a spot, as `find_peaks` measures them."""

    snr: float
    contrast: float
    height: float = 0.0

    def passed(self, peaks: pd.DataFrame) -> pd.DataFrame:
        """Return the peaks that are spots."""
        return peaks[(peaks[_SCORES] >= np.array(self)).all(axis=1) & ~peaks["pit"]]


def tally(peaks: pd.DataFrame) -> pd.DataFrame:
    """Return the `count` of peaks in each narrow bin of their scores, named by its lower edge."""
    bins = np.floor(np.log2(peaks[_SCORES].astype(float)) * _BINS_PER_OCTAVE)
    return merged([(2 ** (bins / _BINS_PER_OCTAVE)).assign(pit=peaks["pit"], count=1)])


def merged(tallies: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the sum of one or more tallies, which does not depend on their order."""
    return pd.concat(tallies).groupby([*_SCORES, "pit"], as_index=False).sum()


def choose_thresholds(peaks: pd.DataFrame, area_px: int, sigma_px: float) -> Thresholds:
    """Return the thresholds for an image, from its tally and the area that was searched."""
    trials = max(area_px, 256**2) / (10 * sigma_px**2)
    snr = _above_chance(peaks[~peaks["pit"]], "snr", trials)
    peaks = peaks[peaks["snr"] >= snr]
    rare = _above_chance(peaks[~peaks["pit"]], "contrast", trials, CONTRAST_PER_SD)
    floor = Thresholds(snr, min(rare, _above_pits(peaks)))
    return floor._replace(height=_above_clutter(floor.passed(peaks), floor))


def _at_least(peaks: pd.DataFrame, score: str) -> "pd.Series[int]":
    """Return how many peaks reach each value of a score, from the highest down."""
    return peaks.groupby(score)["count"].sum()[::-1].cumsum()


def _above_chance(peaks: pd.DataFrame, score: str, trials: float, unit: float = 1) -> float:
    """Return a score that chance does not reach, or a lower one if that wins many more spots."""
    strict = unit * np.sqrt(2 * np.log(trials / FALSE_ALARM))
    reached = _at_least(peaks, score)
    by_chance = trials * np.exp(-0.5 * (reached.index.to_numpy() / unit) ** 2)
    won = reached - peaks["count"][peaks[score] >= strict].sum() - 5 * by_chance
    return float(won.idxmax() if (won > 3).any() else strict)


def _above_pits(peaks: pd.DataFrame) -> float:
    """Return the lowest contrast that admits a crowd of spots, each dimmed by the gaps between.

    A crowd far outnumbers the pits. So may the tail of a texture, but that thins out fast.
    """
    spots = _at_least(peaks.assign(count=peaks["count"] * ~peaks["pit"]), "contrast")
    pits = _at_least(peaks.assign(count=peaks["count"] * peaks["pit"]), "contrast")
    well_above = np.interp(1.3 * spots.index, spots.index[::-1], spots[::-1]) if len(spots) else 0
    crowd = (spots >= 20) & (pits <= PIT_SHARE * spots) & (well_above >= 0.7 * spots)
    return float(min(spots.index[crowd & (spots.index >= LEAST_CONTRAST)], default=np.inf))


def _above_clutter(spots: pd.DataFrame, floor: Thresholds) -> float:
    """Return the height that parts spots from fainter clutter, such as stray probes, or 0.

    Clutter is a second group of peaks that fades into the noise, with a clear dip in the
    histogram above it. A few bright specks do not make clutter of everything else.
    """
    if spots.empty:
        return 0.0
    bins = np.rint(np.log2(spots["height"].to_numpy()) * _BINS_PER_OCTAVE).astype(int)
    counts = np.bincount(bins - bins.min(), spots["count"])
    dip = _deepest_dip(counts)
    height = float(2 ** ((bins.min() + dip) / _BINS_PER_OCTAVE))
    faint = spots[bins < bins.min() + dip]
    near_noise = faint["count"][(faint[_SCORES] < 1.5 * np.array(floor)).any(axis=1)].sum()
    return height if dip and near_noise >= 0.2 * faint["count"].sum() else 0.0


def _deepest_dip(counts: Array) -> int:
    """Return the bin of a histogram's clearest dip that has a fifth of it above, or 0."""
    width = _BINS_PER_OCTAVE / 5
    level = gaussian_filter1d(counts, width, mode="constant") * 3.5 * width
    banks = np.minimum(np.maximum.accumulate(level), np.maximum.accumulate(level[::-1])[::-1])
    # The square root of a count has an SD of a half.
    depth = (np.sqrt(banks) - np.sqrt(level)) * (np.cumsum(counts) - counts <= 0.8 * counts.sum())
    return int(depth.argmax()) if depth.max() > 1 else 0
