"""What a section's neighbours predict of it, and how far sections usually stray from that."""

import numpy as np
import pandas as pd

from tqdist.raster import Array
from tqdist.steps.shared.robust import robust_sd

FEWEST_NEIGHBOURS = 2
FEWEST_FOR_SPREAD = 4


def expected_scores(scores: Array, trusted: Array, window: int) -> Array:
    """Return the median of each section's nearest others: trusted ones, if there are enough.

    So a blurred run of any length is compared with the sharp sections beyond it.
    """
    known = ~np.isnan(scores)
    pools = np.flatnonzero(known & trusted), np.flatnonzero(known)
    expected = np.full(len(scores), np.nan)
    for index in range(len(scores)):
        for pool in pools:
            others = _nearest(pool, index, window - 1)
            if len(others) >= FEWEST_NEIGHBOURS:
                expected[index] = np.median(scores[others])
                break
    return expected


def usual_error(errors: Array, trusted: Array) -> float:
    """Return the SD of errors about zero: of the trusted ones, if there are enough."""
    known = ~np.isnan(errors)
    typical = errors[known & trusted if (known & trusted).sum() >= FEWEST_FOR_SPREAD else known]
    return float(robust_sd(typical)) if len(typical) else 0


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
