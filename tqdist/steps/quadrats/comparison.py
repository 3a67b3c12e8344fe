"""Compares squares that hold spots with those that do not, as in the AFid paper's figure 3."""

from math import nan

import numpy as np
import pandas as pd

GROUPS = ("with_spots", "without_spots")
COLUMNS = (
    *(f"{group}_{each}" for group in GROUPS for each in ("count", "area_um2", "median")),
    "u",
    "p_value",
)


def compare(squares: pd.DataFrame, column: str, has_spots: "pd.Series[bool]") -> dict[str, float]:
    """Return each group's size and median of `column`, and their two-tailed Mann-Whitney test.

    `u` is that of the squares with spots. The test is empty if either group is.
    """
    from scipy.stats import mannwhitneyu

    groups = squares[has_spots], squares[~has_spots]
    values = [group[column].to_numpy() for group in groups]
    figures: list[float] = []
    for group, each in zip(groups, values, strict=True):
        figures += [len(group), group["area_um2"].sum(), np.median(each) if len(each) else nan]
    if not all(map(len, values)):
        figures += [nan, nan]
    elif squares[column].nunique() == 1:  # All tied: the test would divide by zero.
        figures += [len(values[0]) * len(values[1]) / 2, 1.0]
    else:
        figures += mannwhitneyu(*values, alternative="two-sided")
    return dict(zip(COLUMNS, figures, strict=True))
