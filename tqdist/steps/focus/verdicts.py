"""Judges the sections of one group, in order, against each other and an absolute yardstick."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from tqdist.raster import Array
from tqdist.steps.focus.neighbours import expected_scores, paper_limits, usual_error

SOFTEST_YARDSTICK = 0.7
"""The yardstick for the softest part, as a share of the one for the whole section."""
DOUBT = 1.2
"""Where most of a group fails the yardstick, the rest must pass it by this factor."""
RUN_SHARE = 0.65
"""Sections under this share of the group's upper quartile may be a mildly blurred run."""
UNRELATED_SPREAD = 0.2
"""Images that differ by more than this, as an SD of logarithms, are not a series."""
SERIES_LENGTH, SERIES_SPREAD, SERIES_HEADROOM = 8, 0.1, 1.35
"""So many sections that agree so well show blur up to this far above the yardstick."""
COLLAPSE = 0.45
"""In a series, a fall to this share of the neighbours is blur, whatever detail remains."""
MOST_UNMEASURED_EXCESS = 0.2


class Limits(NamedTuple):
    """For each section: what its neighbours predict, and two levels below that."""

    expected: Array
    outlier: Array
    """Under this, a section is unlike its neighbours."""
    blurred: Array
    """Under this, blur is the reason."""


@dataclass(frozen=True)
class Judge:
    """The rules. The step's parameters of the same names describe them."""

    paper: bool
    window: int
    deviations: float
    min_drop: float
    min_sharpness: float

    def judge(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return one group's rows with verdicts, reasons, expected values and limits."""
        whole, part, value = (
            rows[name].to_numpy(float) for name in ("sharpness", "softest", "focus_value")
        )
        trusted = self._trusted(whole, part)
        of_whole = self._limits(whole, trusted, self.min_sharpness)
        of_part = self._limits(part, trusted, self.softest_yardstick)
        if self.paper:
            expected, limit = paper_limits(value, self.window, self.deviations)
            faults = {"focus value far below the moving median": value < limit}
        else:
            expected, limit = of_whole.expected, of_whole.blurred
            faults = {"blurred throughout": whole < limit, "partly blurred": part < of_part.blurred}
        doubts = self._doubts(rows, trusted, of_whole, of_part)
        findings = [np.isnan(whole), *faults.values(), *doubts.values()]
        words = ["no_tissue", *["out_of_focus"] * len(faults), *["undecided"] * len(doubts)]
        verdicts = np.select(findings, words, "sharp")
        return rows.assign(
            verdict=verdicts,
            out_of_focus=verdicts == "out_of_focus",
            reason=np.select(findings, ["no tissue was found", *faults, *doubts], ""),
            judged_on="focus_value" if self.paper else "sharpness",
            expected=expected,
            limit=limit,
            softest_expected=of_part.expected,
            softest_limit=of_part.blurred,
        )

    @property
    def softest_yardstick(self) -> float:
        """The least sharpness of a sharp section's softest part."""
        return SOFTEST_YARDSTICK * self.min_sharpness

    def _trusted(self, whole: Array, part: Array) -> Array:
        """Return which sections are fit to judge others by."""
        passed: Array = (whole >= self.min_sharpness) & ~(part < self.softest_yardstick)
        if passed.any():
            passed &= whole >= RUN_SHARE * np.quantile(whole[passed], 0.75)
        return passed

    def _limits(self, scores: Array, trusted: Array, yardstick: float) -> Limits:
        expected = expected_scores(scores, trusted, self.window)
        spread = usual_error(np.log(scores / expected), trusted)

        def below(weight: float, most: float = 1 - self.min_drop) -> Array:
            return np.asarray(expected * min(most, np.exp(-weight * self.deviations * spread)))

        # Failing the yardstick is evidence too. But unrelated slides may simply be smooth.
        blurred = np.minimum(below(2 / 3 if spread <= UNRELATED_SPREAD else 4 / 3), yardstick)
        if trusted.sum() >= SERIES_LENGTH:
            headroom = SERIES_HEADROOM * yardstick if spread <= SERIES_SPREAD else 0
            mild = np.maximum(below(2, COLLAPSE), headroom)
            blurred = np.maximum(blurred, np.minimum(below(1), mild))
        return Limits(expected, below(1), blurred)

    def _doubts(
        self, rows: pd.DataFrame, trusted: Array, of_whole: Limits, of_part: Limits
    ) -> dict[str, Array]:
        """Return each reason to withhold an all-clear, with the sections that it applies to."""
        whole, part, unmeasured = (
            rows[name].to_numpy(float) for name in ("sharpness", "softest", "unmeasured_fraction")
        )
        mostly_soft = np.sum(whole < self.min_sharpness) > np.sum(whole >= self.min_sharpness)
        yardstick = self.min_sharpness * (DOUBT if mostly_soft else 1)
        excess = unmeasured - expected_scores(unmeasured, trusted, self.window)
        most_excess = max(MOST_UNMEASURED_EXCESS, self.deviations * usual_error(excess, trusted))
        is_outlier = (whole < of_whole.outlier) | (part < of_part.outlier)
        return {
            "little fine detail: blurred, or a smooth specimen": whole < yardstick,
            "little fine detail in part of the tissue": part < self.softest_yardstick,
            "too few sections to compare with": np.isnan(of_whole.expected),
            "softer than its neighbours, yet has fine detail": is_outlier,
            "part of the tissue has no detail above the noise": excess > most_excess,
            "the paper's mask found no outline": rows["focus_value"].isna().to_numpy(),
        }
