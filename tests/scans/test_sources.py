"""What a process keeps open, and what threads may do at once."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.scans.building import noise, write_ome_set, write_tiff
from tests.scans.corpus import images_of, pixels_of, read
from tqdist.raster import Window
from tqdist.scans.caches import MAX_IDLE_SCANS


@pytest.mark.parametrize(
    "name", ["svs/CMU-1-Small-Region.svs", "czi/mosaic_test.czi", "nd2/cerevisiae.nd2"]
)
def test_threads_read_what_one_thread_does(data, name):
    (image,) = images_of(data / "scans" / name)
    raster = image.channels()
    windows = list(Window(0, 250, 0, 250).split(50, 90))
    with ThreadPoolExecutor(6) as pool:
        parts = list(pool.map(raster.read, windows))
    whole = raster.read(Window(0, 250, 0, 250))
    for window, part in zip(windows, parts, strict=True):
        np.testing.assert_array_equal(part, whole[:, *window.slices])


def test_open_files_are_bounded(tmp_path):
    for index in range(3 * MAX_IDLE_SCANS):
        read(write_tiff(tmp_path / f"{index}.tif", noise(5, 6)))
    held = [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]
    assert len(held) == MAX_IDLE_SCANS


def test_scan_of_many_files_holds_few_of_them_open(tmp_path):
    truth = noise(40, 5, 6)
    np.testing.assert_array_equal(read(write_ome_set(tmp_path, truth)[0])[1], truth)
    assert sum(str(tmp_path) in file.path for file in psutil.Process().open_files()) < 10


def test_rewritten_scan_is_not_served_from_a_cache(tmp_path):
    for seed in (1, 2):
        truth = noise(9, 9, seed=seed)
        path = write_tiff(tmp_path / "a.tif", truth, compression="zstd")
        os.utime(path, (seed, seed))
        pixels = pixels_of(*images_of(path), Window(0, 5, 0, 5))
        np.testing.assert_array_equal(pixels.squeeze(), truth[:5, :5])
