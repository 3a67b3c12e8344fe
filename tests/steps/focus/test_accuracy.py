"""A part of benchmarks/focus_accuracy.py, and real defocus."""

import json

import cv2
import numpy as np
import pytest
import tifffile

from tests.stepping import image_of, measure, summarise
from tests.steps.focus.protocol import Trial, blur, dark_series, real_series
from tqdist.steps.focus import Focus
from tqdist.steps.focus.simulate import simulate_series

LEAST_RECALL = {"σ 3": 1, "σ 5": 1, "σ 7": 1, "half": 0.9, "quarter": 0.75}


@pytest.fixture(scope="module", params=["nissl", "ihc", "dark"])
def trial(request, data):
    if request.param == "dark":
        return Trial(Focus(), dark_series(12))
    sections = real_series(data, request.param)
    return Trial(Focus(), sections[10:650:16] if request.param == "nissl" else sections[16:28])


def test_sharp_and_pale_sections_pass(trial):
    assert np.mean(trial.verdicts({}) == "out_of_focus") <= 0.02
    assert np.mean(trial.verdicts({}) == "sharp") >= 0.9
    assert trial.flagged_share("pale", (3, 8)) <= 0.05


@pytest.mark.parametrize("alteration", LEAST_RECALL)
def test_blurred_sections_are_flagged(trial, alteration):
    assert trial.flagged_share(alteration, (0, 3)) >= LEAST_RECALL[alteration]


def test_four_blurred_sections_in_a_row_are_all_found(trial):
    assert set(trial.verdicts(dict.fromkeys(range(4), "σ 3"))[:4]) == {"out_of_focus"}


def test_a_stack_that_is_blurred_throughout_is_never_sharp(trial):
    assert "sharp" not in trial.verdicts(dict.fromkeys(range(len(trial.sections)), "σ 3"))


def judged(planes, **details):
    results = {
        f"s{i}": measure(Focus(), image_of(each, **details)) for i, each in enumerate(planes)
    }
    return summarise(Focus(), results)


def test_each_real_defocused_image_scores_below_its_sharp_twin(data):
    folder = data / "focus" / "real_defocus"
    truth = json.loads((folder / "truth.json").read_text())
    for pair in truth["pairs"]:
        paths = [str(folder / pair[kind]) for kind in ("sharp", "blurred")]
        table = judged([cv2.imread(path, cv2.IMREAD_ANYDEPTH) for path in paths])
        assert table["sharpness"][1] < 0.7 * table["sharpness"][0]
        assert table["focus_value"][1] < 0.7 * table["focus_value"][0]
    table = judged(tifffile.imread(folder / truth["stack"]["file"])[[19, 0, 9, 30, 39]])
    for column in ("sharpness", "focus_value"):
        assert (table[column][1:] < table[column][0]).all()


def test_real_defocus_is_flagged_among_sharp_fields_and_never_cleared(data):
    def fields(name):
        pixels = cv2.imread(str(data / f"focus/real_defocus/he_same_field_{name}.png"), 0)
        return [pixels[y : y + 340, x : x + 340] for y in (0, 340, 680) for x in (0, 340, 680)]

    sharp, blurred = fields("in"), fields("out")
    verdicts = judged([*sharp[:4], blurred[4], *sharp[5:]])["verdict"].tolist()
    assert verdicts == ["sharp"] * 4 + ["out_of_focus"] + ["sharp"] * 4
    assert "sharp" not in set(judged(blurred)["verdict"])


def test_fields_of_a_real_slide_are_sharp(data):
    slide = tifffile.imread(data / "scans/svs/CMU-1-Small-Region.svs").transpose(2, 0, 1)
    fields = [slide[:, y : y + 300, 900:1200] for y in range(300, 2400, 400)]
    assert set(judged(fields, rgb=True, pixel_size_um=0.5)["verdict"]) == {"sharp"}


def test_shot_noise_does_not_pass_for_detail():
    rng = np.random.default_rng(0)
    cells = (rng.random((200, 240)) < 0.004) * 3000
    fields = [4 * rng.poisson(blur(cells, 6) + 20).astype(np.uint16) + 100 for _ in range(3)]
    assert "sharp" not in set(judged(fields)["verdict"])


def test_the_simulated_series_gets_its_true_verdicts(tmp_path):
    truth = simulate_series(tmp_path, count=12)
    scans = [tifffile.imread(tmp_path / f"{name}.tif") for name in truth["image"]]
    table = judged([scan.transpose(2, 0, 1) for scan in scans], rgb=True, pixel_size_um=0.5)
    assert table["verdict"].tolist() == truth["verdict"].tolist()
    fractions = table["blurred_fraction"].groupby(truth["fault"]).max()
    assert fractions[["none", "half_blurred", "blurred"]].tolist() == pytest.approx(
        [0, 0.5, 1], abs=0.1
    )
