"""Methods on plain arrays."""

import gc
import tempfile

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import tqdist
from tests.labs import Bright, Left, Recount, Smooth
from tests.results.studies import SPOTS, spotty
from tqdist.steps.simulation import write_scan

NAMES = ["DAPI", "CD3"]


@pytest.mark.parametrize(
    "recipe",
    [
        ["project", Left(), Smooth(), Bright(threshold=900), Recount()],
        ["project", {"spots": {"channel": "CD3"}}, {"quadrats": {"side_um": 20}}],
    ],
    ids=["own", "built in"],
)
def test_an_array_gets_the_answer_of_a_run(tmp_path, recipe):
    pixels = np.stack([spotty(seed, (150, 131), 15) for seed in (0, 1)], axis=1)
    write_scan(tmp_path / "array.ome.tif", pixels, channel_names=NAMES, pixel_size_um=0.5)
    stack = tqdist.run(recipe, tmp_path / "array.ome.tif", tmp_path / "a.zarr", workers=1)
    image, told = stack["array"], {"pixel_size_um": 0.5, "channel_names": NAMES}
    for found in (
        tqdist.measure(recipe, pixels, **told),
        tqdist.measure(recipe, da.from_array(pixels, (1, 1, 90, 70)), chunk_px=100, **told),
        tqdist.measure(recipe, image.pixels()),
    ):
        for step in found:
            if len(stack.table(step)):
                pd.testing.assert_frame_equal(found.table(step), stack.table(step))
        for name in image.table_names:
            assert len(found.objects(name))
            pd.testing.assert_frame_equal(found.objects(name), image.objects(name))
        for name in image.label_names:
            assert found.labels(name).equals(image.labels(name))
        for name in image.derived_names:
            assert found.derived(name).pixels().equals(image.derived(name).pixels())


def test_a_dask_array_is_never_loaded_whole_and_leaves_no_scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    load, sizes = da.Array.compute, []
    monkeypatch.setattr(da.Array, "compute", lambda a, **k: sizes.append(a.size) or load(a, **k))
    lazy = da.from_array(spotty(0, (256, 256)), chunks=(1, 64, 64))
    found = tqdist.measure([Smooth(), SPOTS], lazy, channel_names=NAMES, chunk_px=128, workers=1)
    assert max(sizes) == lazy.size / 4
    assert found.labels().max() == len(found.objects()) > 10
    assert list(tmp_path.iterdir())
    del found
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_axes_and_types_are_read_as_a_scan_would_have_them():
    plane = spotty(0, (40, 50), 3)[1]
    recipe = ["project", {"objects": {"channel": 0, "threshold": 400}}]
    expected = tqdist.measure(recipe, plane).objects()[["y_px", "x_px"]]
    for array, axes in (
        (plane.astype(">u2"), None),
        (zarr.array(plane, chunks=(16, 16)), None),
        (plane.T, "xy"),
        (np.stack([plane, plane]), "zyx"),
        (np.dstack([plane] * 3), None),
    ):
        found = tqdist.measure(recipe, array, axes=axes)
        pd.testing.assert_frame_equal(found.objects()[["y_px", "x_px"]], expected)
    assert (found.info.rgb, found.info.channel_names) == (True, ["red", "green", "blue"])
    assert found.objects()["y_um"].isna().all()


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ("scan.tif", {}, "Give an array"),
        (np.zeros(9), {}, "Cannot tell the axes"),
        (np.zeros((9, 9)), {"axes": "yy"}, "Cannot tell the axes"),
        (np.zeros((9, 9, 4)), {}, "alpha"),
        (np.zeros((0, 9)), {}, "not an image"),
        (np.zeros((9, 9), complex), {}, "not an image"),
        (np.zeros((2, 9, 9)), {"channel_names": ["a"]}, "has 2 channel"),
        (np.zeros((2, 9, 9)), {"axes": "zyx"}, "project"),
        (np.zeros((9, 9)), {"pixel_size_um": -1}, "cannot be -1"),
        (np.zeros((9, 9)), {"keep": "full"}, "option of `run`"),
    ],
)
def test_a_wrong_array_or_option_says_why(array, options, message):
    with pytest.raises(tqdist.TqdistError, match=message):
        tqdist.measure("objects", array, **options)


def test_an_xarray_is_read_by_the_names_of_its_axes():
    named = xr.DataArray(spotty(0), {"channel": ["DAPI", "CD3"]}, ("channel", "Y", "X"))
    plain = tqdist.measure([SPOTS], spotty(0), channel_names=["DAPI", "CD3"], workers=1)
    found = tqdist.measure([SPOTS], named.transpose("X", "channel", "Y"), workers=1)
    pd.testing.assert_frame_equal(found.objects(), plain.objects())
    with pytest.raises(tqdist.RequestError, match="Cannot tell the axes"):
        tqdist.measure([SPOTS], named.rename(channel="well"))


def test_a_mask_is_not_ignored():
    with pytest.raises(tqdist.RequestError, match="mask would be ignored"):
        tqdist.measure([SPOTS], np.ma.masked_greater(spotty(0), 300))
