"""Scores a run against a simulation's truth."""

import numpy as np
import pandas as pd


def fates(tissue, removed):
    """The true objects, with `removed` set where more than half of the body is gone."""
    ids, count = tissue.labels.ravel(), len(tissue.objects) + 1
    gone = np.bincount(ids, removed.ravel() != 0, count) > np.bincount(ids, minlength=count) / 2
    return tissue.objects.assign(removed=gone[1:])


def rates(table):
    """Sensitivity and false positive rate."""
    truth = table["autofluorescent"]
    return table["removed"][truth].mean(), table["removed"][~truth].mean()


def colon_table(path):
    """The colon image's features, under the step's column names."""
    names = {"corr": "correlation", "sd1": "sd_CD3", "sd2": "sd_CD8"}
    return pd.read_csv(path).rename(
        columns=names | {"kurt1": "kurtosis_CD3", "kurt2": "kurtosis_CD8"}
    )
