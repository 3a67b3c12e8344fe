import numpy as np
import pandas as pd
import pytest

from tqdist.steps import Tables
from tqdist.steps.focus import Focus

SQUARES = pd.DataFrame({"sharpness": [1.2, 5, 5, np.nan], "tissue_px": [16, 16, 32, 16]})


def judged(sharpness, *, step=None, names=None, **columns):
    sharpness = np.array(sharpness, float)
    names = names or [f"s{index}" for index in range(len(sharpness))]
    usual = {"softest": 0.7 * sharpness, "focus_value": sharpness, "unmeasured_fraction": 0.0}
    totals = pd.DataFrame(
        {"image": names, "sharpness": sharpness, "optics": "1 channel", **usual, **columns}
    )
    return (step or Focus()).summarise(Tables(totals, names, lambda name: SQUARES))


def letters(table):
    return "".join(table["verdict"].str[0])


@pytest.mark.parametrize(
    ("sharpness", "expected"),
    [
        ([5], "u"),
        ([5, 5], "uu"),
        ([5, 1.3], "uu"),
        ([5, 5, 5], "sss"),
        ([5, 1.3, 5], "sus"),
        ([5, 1.3, 5, 5], "soss"),
        ([5, np.nan, 5, 5], "snss"),
        ([np.nan] * 2, "nn"),
        ([1.5] * 12, "u" * 12),
        ([2.1, 2.2, 2.5, 2.3, 2.0], "uuuuu"),
        ([1.3] * 4 + [5] * 8, "o" * 4 + "s" * 8),
        ([5] * 6 + [1.3] * 40 + [5] * 6, "s" * 6 + "o" * 40 + "s" * 6),
        ([5] * 15 + [2.9] * 15, "s" * 15 + "o" * 15),
        ([2.2] * 5 + [1.3] + [2.2] * 5, "uuuuuouuuuu"),
        (np.linspace(4, 7, 30), "s" * 30),
    ],
)
def test_verdicts(sharpness, expected):
    assert letters(judged(sharpness)) == expected


def test_a_soft_part_is_enough_and_a_stack_of_them_is_not_cleared():
    table = judged([5] * 5, softest=[3.5, 3.5, 1.3, 3.5, 3.5])
    assert (letters(table), table["reason"][2]) == ("ssoss", "partly blurred")
    assert letters(judged([5] * 5, softest=1.3)) == "uuuuu"


def test_tissue_that_has_lost_all_detail_is_not_cleared():
    assert letters(judged([5] * 5, unmeasured_fraction=[0, 0, 0.5, 0, 0])) == "ssuss"


@pytest.mark.parametrize("sharpness", [[6, 6, 6, 2.7], [6, 2.6, 3.5, 8, 2.3, 4, 7, 3, 5, 10]])
def test_unrelated_slides_are_not_flagged(sharpness):
    assert not judged(sharpness)["out_of_focus"].any()


def test_other_optics_are_judged_apart():
    table = judged([6, 6, 6, 2], optics=["3 channels"] * 3 + ["1 channel"])
    assert (letters(table), table["group"][3]) == ("sssu", "1 channel")


@pytest.mark.parametrize("pattern", ["N|IHC", r"^\d+_(\w+)"])
def test_alternating_stains_are_judged_apart_and_keep_their_order(pattern):
    names = [f"{index}_{'IHC' if index % 3 == 2 else 'N'}" for index in range(30)]
    sharpness = [2.8 if "IHC" in name else 7 for name in names]
    sharpness[14] = 1.4
    table = judged(sharpness, names=names, step=Focus(group_by=pattern))
    assert table["image"].tolist() == names
    assert letters(table) == "s" * 14 + "o" + "s" * 15
    assert set(table["group"]) == {"N", "IHC"}


def test_the_papers_rule_is_three_mads_of_the_whole_series_under_the_moving_median():
    values = np.random.default_rng(0).normal(10, 1, 60) + np.linspace(0, 2, 60)
    values[[0, 30]] = 5
    table = judged([5] * 60, focus_value=values, step=Focus(method="paper"))
    moving = np.array([np.median(values[max(0, i - 5) : i + 6]) for i in range(60)])
    mad = np.median(abs(values - np.median(values)))
    assert table["out_of_focus"].tolist() == list(moving - values > 3 * mad)
    assert table["out_of_focus"][[0, 30]].all()


def test_the_papers_rule_does_not_clear_a_blurred_stack_either():
    assert letters(judged([1.5] * 4, step=Focus(method="paper"))) == "uuuu"


def test_blurred_fraction_is_the_share_of_measurable_tissue():
    assert judged([5] * 3)["blurred_fraction"].tolist() == [0.25] * 3


def test_no_images_give_the_usual_columns():
    assert list(judged([])) == list(judged([5])) == ["image", *Focus.columns]
