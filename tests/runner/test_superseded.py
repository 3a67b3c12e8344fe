"""An image leaves its stack when its pixels have gone from its scan, or are now in another."""

import numpy as np
import pytest
import tifffile

import tqdist
from tests.labs import Bright
from tests.scans.building import noise
from tqdist.location import Location
from tqdist.runner import run
from tqdist.steps.unmix.simulation import Vectra
from tqdist.store.arrays import StoredPlanes

COUNT = [Bright(channel=0, threshold=0)]


def write_scenes(path, **counts):
    """Write a scene for each name, with that many bright pixels."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for name, count in counts.items():
            pixels = (np.arange(64) < count).astype(np.uint8).reshape(8, 8)
            tiff.write(pixels, metadata={"Name": name})


def counts(stack, step="bright"):
    return dict(stack.table(step)[["image", "count"]].to_numpy())


@pytest.fixture
def scan(tmp_path, store):
    write_scenes(path := tmp_path / "s.ome.tif", A=1, B=2, C=3)
    tqdist.run(COUNT, path, store)
    return path


@pytest.mark.parametrize("rescan", [{"A": 4, "C": 6}, {"C": 6}, {"C": 6, "D": 7, "A": 4}])
def test_a_rescan_keeps_each_scene_under_its_name_and_loses_the_rest(scan, store, rescan):
    write_scenes(scan, **rescan)
    stack = tqdist.run(COUNT, scan, store)
    expected = {f"s_{name}": count for name, count in rescan.items()}
    assert counts(stack) == expected
    assert set(tqdist.open(store)) == {each.name for each in store.glob("s_*")} == set(expected)


def test_a_lost_scene_is_removed_from_s3_too(scan, s3):
    tqdist.run(COUNT, scan, s3)
    write_scenes(scan, C=6)
    assert counts(tqdist.run(COUNT, scan, s3)) == {"s_C": 6}
    assert sorted(Location.of(s3).list().folders) == [".tqdist", "s_C", "tables"]


def test_a_rescan_that_cannot_be_converted_removes_nothing(scan, store, monkeypatch):
    def full(*_):
        raise OSError("the disk is full")

    write_scenes(scan, A=4)
    monkeypatch.setattr(StoredPlanes, "write", full)
    with pytest.raises(tqdist.ScansFailedError, match="disk is full"):
        tqdist.run(COUNT, scan, store)
    assert counts(tqdist.open(store)) == {"s_A": 1, "s_B": 2, "s_C": 3}


def test_the_next_run_removes_what_an_interrupted_one_left(scan, store, monkeypatch):
    write_scenes(scan, A=4)
    with monkeypatch.context() as patch:
        patch.setattr(run, "_finish", None)
        with pytest.raises(TypeError, match="not callable"):
            tqdist.run(COUNT, scan, store)
    assert counts(tqdist.run(COUNT, scan, store)) == {"s_A": 4}


def test_someone_elses_files_outlast_their_image(scan, store):
    (notes := store / "s_B/labels/notes.txt").write_text("mine")
    write_scenes(scan, A=4)
    assert list(tqdist.run(COUNT, scan, store)) == ["s_A"]
    assert notes.read_text() == "mine"
    assert not (store / "s_B/0").exists()


def test_a_tile_is_never_counted_beside_its_slide(tmp_path, store):
    tiles = Vectra(field_px=(8, 8)).write_tiles(tmp_path / "a", "s", noise(1, 8, 16) | 1, ["DAPI"])
    assert list(tqdist.convert(tiles[0], store)) == [tiles[0].stem]
    assert counts(tqdist.run(COUNT, tmp_path / "a", store)) == {"s": 128}
    with pytest.raises(tqdist.RequestError, match=r"is a tile of s .* Give its folder"):
        tqdist.convert(tiles[0], store)


def test_channel_files_that_are_joined_later_stop_being_images(tmp_path, store):
    for name in ("s_488.tif", "s_647.tif"):
        tifffile.imwrite(tmp_path / name, noise(8, 8))
    tqdist.convert(tmp_path, store)
    assert list(tqdist.convert(tmp_path, store, channels_from="{image}_{channel}")) == ["s"]
