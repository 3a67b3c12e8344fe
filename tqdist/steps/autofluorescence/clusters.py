"""What the classifiers share: their answer, their sample, and the paper's t statistic."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from tqdist.raster import Array

SAMPLE_SIZE = 4000
CURVE_TYPES = {"k": int, "t_statistic": float, "bic": float, "chosen": bool}


def k_curve(**columns: Any) -> pd.DataFrame:
    """Return the table of the cluster counts that were tried, with its usual columns."""
    return pd.DataFrame(columns, columns=list(CURVE_TYPES)).astype(CURVE_TYPES)


@dataclass(frozen=True)
class Verdicts:
    """A classifier's answer for each candidate."""

    cluster: Array
    """From 1, in order of falling mean correlation; 0 for a candidate that was not clustered."""
    score: Array
    """From 0 to 1: how much of the evidence says autofluorescence."""
    autofluorescent: Array
    curve: pd.DataFrame = field(default_factory=k_curve)
    fitted: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def unclustered(cls, flags: Array) -> "Verdicts":
        """Return verdicts that no clustering went into."""
        return cls(np.zeros(len(flags), int), flags.astype(float), flags)


def sample(points: Array, key: Array) -> tuple[Array, Array]:
    """Return the rows to fit on, in an order that their values fix, and how many each stands for.

    From a large table, half are evenly spaced in the rank of `key` and half in its value, so that
    a rare kind at the far end is still seen.
    """
    order = np.lexsort((*points.T, key))
    if len(order) <= SAMPLE_SIZE:
        return order, np.ones(len(order))
    steps = np.linspace(0, 1, SAMPLE_SIZE // 2)
    by_value = np.searchsorted(key[order], key.min() + steps * np.ptp(key)).clip(max=len(key) - 1)
    ranks = np.union1d(by_value, (steps * (len(key) - 1)).astype(int))
    return order[ranks], np.gradient(ranks)


def by_correlation(clusters: Array, z: Array) -> Array:
    """Renumber clusters from 1, in order of falling mean correlation."""
    sizes = np.bincount(clusters)
    means = np.where(sizes, np.bincount(clusters, np.tanh(z)) / sizes.clip(min=1), -np.inf)
    return np.asarray(np.argsort(np.argsort(-means.round(9), kind="stable"))[clusters] + 1)


def t_statistic(ranked: Array, z: Array) -> float:
    """Return Welch's t between the two most correlated clusters; NaN where it is undefined."""
    top, second = z[ranked == 1], z[ranked == 2]
    if min(len(top), len(second)) < 2:
        return nan
    error = sqrt(top.var(ddof=1) / len(top) + second.var(ddof=1) / len(second))
    return float(top.mean() - second.mean()) / error if error else nan
