import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.steps.autofluorescence.scoring import colon_table
from tqdist.steps.autofluorescence import Autofluorescence
from tqdist.steps.autofluorescence.clusters import t_statistic
from tqdist.steps.autofluorescence.paper import elbow


@pytest.fixture(scope="module")
def colon(data):
    return colon_table(data / "autofluorescence" / "colon_features.csv")


def flagged(table, **settings):
    return table[Autofluorescence(**settings).classify(table).autofluorescent]


def population(rng, count, *, z, gain, colour_spread):
    z, colour = rng.normal(z, 0.3, count), rng.normal(0, colour_spread, count)
    sd, kurtosis = rng.lognormal(6, 0.4, count), rng.lognormal(1, 0.15, count)
    smooth = np.tanh(z + rng.normal(gain, 0.03 + gain / 5, count))
    columns = {"correlation": np.tanh(z), "smooth_correlation": smooth}
    columns |= {"sd_a": sd, "sd_b": sd * np.exp(colour), "kurtosis_a": kurtosis}
    return pd.DataFrame(columns | {"kurtosis_b": kurtosis, "pigment": gain > 0.2})


def test_the_colon_loses_its_blood_cells_and_keeps_its_t_cells(colon):
    found = flagged(colon)
    assert 90 <= len(found) <= 160
    assert (found["model_labelled"] == "autofluorescent").sum() >= 41
    assert (found["model_labelled"] == "t_cell").sum() <= 4


def test_no_seed_row_order_or_rounding_changes_the_default(colon):
    expected = set(flagged(colon)["label"])
    for seed in (1, 2):
        shuffled = colon.sample(frac=1, random_state=seed)
        shuffled["sd_CD3"] *= 1 + np.random.default_rng(seed).normal(0, 1e-14, len(colon))
        assert set(flagged(shuffled, seed=seed)["label"]) == expected


def test_only_the_papers_rule_removes_something_from_t_cells_alone(colon):
    cells = colon[colon["model_labelled"] == "t_cell"]
    assert flagged(cells).empty
    assert not flagged(cells, method="paper").empty


def test_a_fixed_k_removes_the_most_correlated_cluster(colon):
    verdicts = Autofluorescence(k=6).classify(colon)
    means = colon["correlation"].groupby(verdicts.cluster).mean()
    assert means.index.tolist() == [1, 2, 3, 4, 5, 6]
    assert means.is_monotonic_decreasing
    np.testing.assert_array_equal(verdicts.autofluorescent, verdicts.cluster == 1)
    assert (colon["model_labelled"][verdicts.autofluorescent] == "autofluorescent").sum() >= 41


def test_a_cutoff_stands_alone_or_narrows_a_clustering(colon):
    assert len(flagged(colon, method="cutoff", min_correlation=0.6)) == 517  # As ImageJ's plugin.
    narrowed = flagged(colon, k=6, min_correlation=0.95)
    pd.testing.assert_frame_equal(narrowed, flagged(colon, k=6).query("correlation > 0.95"))


def test_the_elbow_is_furthest_below_the_chord():
    assert elbow(np.arange(3, 9), np.array([20, 12, 6, np.nan, 4, 3])) == 5


def test_the_t_statistic_is_welchs():
    z, ranked = np.random.default_rng(0).random(30), np.repeat([1, 2, 3], [5, 15, 10])
    expected = stats.ttest_ind(z[:5], z[5:20], equal_var=False).statistic
    assert t_statistic(ranked, z) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["kinds", "paper"])
@pytest.mark.parametrize("rows", [[], [0], [0, 1], [0, 0, 0, 0], [0, 1, 2, 3]])
def test_a_handful_of_objects_some_flat_are_all_given_a_cluster(colon, rows, method):
    flat = colon.iloc[:1].assign(correlation=np.nan, sd_CD3=0.0, kurtosis_CD3=np.nan)
    verdicts = Autofluorescence(method=method).classify(pd.concat([flat, colon.iloc[rows]]))
    assert verdicts.cluster.dtype.kind == "i"
    assert len(verdicts.cluster) == len(rows) + 1
    assert (verdicts.cluster[0], verdicts.autofluorescent[0]) == (0, False)


def test_closely_coexpressed_markers_are_not_removed_from_clean_tissue():
    cells = population(np.random.default_rng(1), 150, z=2.15, gain=0.45, colour_spread=0.5)
    assert flagged(cells).empty


def test_pigment_of_many_colours_is_removed_if_its_channels_differ_only_by_noise():
    pigment = population(np.random.default_rng(1), 80, z=1.4, gain=1.2, colour_spread=0.5)
    assert len(flagged(pigment)) >= 77


def test_a_rare_kind_is_found_in_a_table_larger_than_the_sample():
    rng = np.random.default_rng(0)
    cells = population(rng, 60_000, z=1.3, gain=0, colour_spread=0.3)
    pigment = population(rng, 30, z=2.3, gain=0.5, colour_spread=0.1)
    found = flagged(pd.concat([cells, pigment]))
    assert found["pigment"].sum() >= 29
    assert len(found) <= 40
