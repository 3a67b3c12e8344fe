"""Judges the sections of one group, in order, against each other and an absolute yardstick."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tqdist.raster import Array

SD_PER_MAD = 1.4826
FEWEST_NEIGHBOURS = 2
CORROBORATED = 2 / 3
"""The share of the deviations that suffices when a section also fails the yardstick."""
DOUBT = 1.2
"""Where most of a group fails the yardstick, the rest must pass it by this factor."""
RUN_SHARE = 0.65
"""Sections under this share of the group's upper quartile may be a blurred run."""
SOFTEST_YARDSTICK = 0.75
"""The yardstick for the softest part, as a share of the one for the whole section."""
SERIES_LENGTH, SERIES_SPREAD, SERIES_HEADROOM = 8, 0.1, 1.35
"""So many sections that agree so well are a series, where milder blur can be told too."""
COLLAPSE, COLLAPSE_SDS = 0.45, 6
"""A fall to this share of the neighbours, and by so many SDs, is blur whatever remains."""
MOST_UNMEASURED_EXCESS = 0.2

REASONS = {
    "no tissue was found": "no_tissue",
    "blurred beside its neighbours": "out_of_focus",
    "partly blurred": "out_of_focus",
    "focus value far below the moving median": "out_of_focus",
    "too few sections to compare with": "undecided",
    "little fine detail: blurred, or a smooth specimen": "undecided",
    "little fine detail in part of the tissue": "undecided",
    "softer than its neighbours, yet has fine detail": "undecided",
    "part of the tissue has no detail above the noise": "undecided",
    "the paper's mask found no outline": "undecided",
}
"""Each reason with its verdict. The first that applies is given."""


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
        whole, part, value, unmeasured = (
            rows[name].to_numpy(float)
            for name in ("sharpness", "softest", "focus_value", "unmeasured_fraction")
        )
        part_yardstick = SOFTEST_YARDSTICK * self.min_sharpness
        trusted = (whole >= self.min_sharpness) & ~(part < part_yardstick)
        is_doubtful = np.sum(whole < self.min_sharpness) > np.sum(whole >= self.min_sharpness)
        if trusted.any():
            trusted &= whole >= RUN_SHARE * np.quantile(whole[trusted], 0.75)
        expected, outlier, limit = self._limits(whole, trusted, self.min_sharpness)
        part_expected, part_outlier, part_limit = self._limits(part, trusted, part_yardstick)
        alone = np.isnan(expected)
        if self.paper:
            expected, limit = paper_limits(value, self.window, self.deviations)
        findings = [
            np.isnan(whole),
            (whole < limit) & (not self.paper),
            (part < part_limit) & (not self.paper),
            (value < limit) & self.paper,
            alone,
            whole < self.min_sharpness * (DOUBT if is_doubtful else 1),
            part < part_yardstick,
            (whole < outlier) | (part < part_outlier),
            unmeasured > self._expected(unmeasured, trusted) + MOST_UNMEASURED_EXCESS,
            np.isnan(value),
        ]
        reasons = np.select(findings, list(REASONS), "")
        verdicts = np.select(findings, list(REASONS.values()), "sharp")
        return rows.assign(
            verdict=verdicts,
            out_of_focus=verdicts == "out_of_focus",
            reason=reasons,
            judged_on="focus_value" if self.paper else "sharpness",
            expected=expected,
            limit=limit,
            softest_expected=part_expected,
            softest_limit=part_limit,
        )

    def _limits(
        self, scores: Array, trusted: Array, yardstick: float
    ) -> tuple[Array, Array, Array]:
        """Return what neighbours predict, where outliers begin, and where blur is certain.

        Unrelated slides differ without being blurred, so blur must also fail the yardstick.
        """
        expected = self._expected(scores, trusted)
        errors = np.abs(np.log(scores / expected))
        known = ~np.isnan(errors)
        errors = errors[known & trusted if (known & trusted).sum() >= SERIES_LENGTH else known]
        spread = SD_PER_MAD * np.median(errors) if len(errors) else 0

        def below(deviations: float, share: float = 1 - self.min_drop) -> Array:
            return np.asarray(expected * min(share, np.exp(-deviations * spread)))

        outlier = below(self.deviations)
        limit = np.minimum(below(CORROBORATED * self.deviations), yardstick)
        if len(errors) >= SERIES_LENGTH:
            certain = below(COLLAPSE_SDS, COLLAPSE)
            if spread <= SERIES_SPREAD:
                certain = np.maximum(certain, SERIES_HEADROOM * yardstick)
            limit = np.maximum(limit, np.minimum(outlier, certain))
        return expected, outlier, limit

    def _expected(self, scores: Array, trusted: Array) -> Array:
        """Return the median of each section's nearest others: trusted ones, if there are enough.

        So a blurred run of any length is compared with the sharp sections beyond it.
        """
        known = ~np.isnan(scores)
        pools = np.flatnonzero(known & trusted), np.flatnonzero(known)
        expected = np.full(len(scores), np.nan)
        for index in range(len(scores)):
            for pool in pools:
                others = _nearest(pool, index, self.window - 1)
                if len(others) >= FEWEST_NEIGHBOURS:
                    expected[index] = np.median(scores[others])
                    break
        return expected


def paper_limits(values: Array, window: int, deviations: float) -> tuple[Array, Array]:
    """Return the paper's moving median, and its limit: some MADs of the whole series below."""
    series = pd.Series(values).dropna()
    moving = series.rolling(window, center=True, min_periods=1).median()
    mad = (series - series.median()).abs().median()
    expected = moving.reindex(range(len(values))).to_numpy(float)
    return expected, expected - deviations * mad


def _nearest(pool: Array, index: int, count: int) -> Array:
    at = int(np.searchsorted(pool, index))
    near = pool[max(0, at - count) : at + count + 1]
    near = near[near != index]
    return np.asarray(near[np.argsort(np.abs(near - index), kind="stable")[:count]])
