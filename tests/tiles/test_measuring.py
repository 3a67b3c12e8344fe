import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tqdist.raster import Enlarged, InMemory
from tqdist.tiles import Tiles
from tqdist.tiles.measuring import measure

EVERYTHING = ("mean", "sum", "min", "max", "sd", "kurtosis", "correlation")


def plain_row(labels, channels, label):
    y, x = np.nonzero(labels == label)
    values = channels[:, y, x].astype(float)
    row = {"label": label, "y_px": y.mean(), "x_px": x.mean(), "area_px": len(y)}
    row |= {"y0_px": y.min(), "y1_px": y.max() + 1, "x0_px": x.min(), "x1_px": x.max() + 1}
    for name, each in zip("abc", values, strict=True):
        row |= {f"{f.__name__}_{name}": f(each) for f in (np.mean, np.sum, np.min, np.max)}
        row[f"sd_{name}"] = each.std(ddof=1)
        row[f"kurtosis_{name}"] = stats.kurtosis(each, fisher=False)
    r = np.corrcoef(values)
    return row | {
        "correlation_a_b": r[0, 1],
        "correlation_a_c": r[0, 2],
        "correlation_b_c": r[1, 2],
    }


@pytest.mark.parametrize("chunk_px", [6, 17, 100])
@pytest.mark.parametrize(("dtype", "level"), [("u1", 9), ("u2", 65000), ("f4", 1e6), ("f8", -1e7)])
def test_scattered_bright_objects_measure_as_on_the_whole_image(dtype, level, chunk_px):
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 3, 4, 70000], (31, 10)).repeat(4, axis=1)
    channels = (level + rng.poisson(2, (3, 31, 40))).astype(dtype)
    rasters = InMemory(labels), InMemory(channels)
    table = measure(Tiles(chunk_px), *rasters, names="abc", statistics=EVERYTHING, box=True)
    expected = pd.DataFrame([plain_row(labels, channels, label) for label in (3, 4, 70000)])
    pd.testing.assert_frame_equal(table, expected, check_like=True, check_dtype=False, rtol=1e-7)


def test_flat_and_missing_pixels_leave_only_their_own_figures_undefined():
    labels = np.repeat([[1, 2, 3]], 9, axis=1).repeat(7, axis=0)
    channels = np.random.default_rng(1).random((2, *labels.shape))
    channels[0, labels == 1], channels[0, 3, 12] = 0.1, np.nan
    table = measure(Tiles(4), InMemory(labels), InMemory(channels), statistics=EVERYTHING)
    assert table["sd_0"][0] == 0
    assert table[["kurtosis_0", "correlation_0_1"]].isna().sum(axis=1).tolist() == [2, 2, 0]
    assert table["kurtosis_1"].notna().all()


def test_only_pixels_on_tissue_count():
    mask = Enlarged(np.array([[1, 0], [0, 0]]), 8, (16, 16))
    for chunk_px in (5, 16):
        table = measure(Tiles(chunk_px, mask), InMemory(np.ones((16, 16), int)))
        assert table.to_dict("records") == [{"label": 1, "y_px": 3.5, "x_px": 3.5, "area_px": 64}]


@pytest.mark.parametrize("mask", [None, Enlarged(np.zeros((1, 1)), 9, (9, 9))])
def test_no_objects_give_the_usual_columns(mask):
    nothing = InMemory(np.zeros((9, 9), np.uint16))
    table = measure(Tiles(4, mask), nothing, nothing, names=["CD3"])
    assert table.empty
    assert list(table) == ["label", "y_px", "x_px", "area_px", "mean_CD3"]
