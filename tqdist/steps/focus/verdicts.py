"""Judges each section against its neighbours."""

import numpy as np
import pandas as pd


def judge(rows: pd.DataFrame, window: int) -> pd.DataFrame:
    """Return one group's rows with their verdicts."""
    value = rows["sharpness"].astype(float)
    expected = value.rolling(window, center=True, min_periods=1).median()
    low = rows["softest"].astype(float)
    limit = 0.75 * expected
    flagged = (value < limit) | (
        low < 0.6 * low.rolling(window, center=True, min_periods=1).median()
    )
    verdict = np.select(
        [value.isna(), flagged, (value < 2.3) | (value.count() < 3)],
        ["no_tissue", "out_of_focus", "undecided"],
        "sharp",
    )
    return rows.assign(
        verdict=verdict,
        out_of_focus=flagged,
        score=value,
        expected=expected,
        limit=limit,
        reason="",
    )
