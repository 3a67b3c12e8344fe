"""Faults that users have reported in other tools, each tried on tqdist from scan to store."""

import json
from types import SimpleNamespace

import nd2
import numpy as np
import pytest
import tifffile
from scipy import ndimage as ndi

import tqdist
from tests.labs import tqdist_process
from tests.scans.building import noise, write_ndpi, write_qptiff, write_sparse_tiff, write_tiff
from tests.scans.corpus import EXPECTED, assert_matches, images_of, pixels_of, read
from tqdist.steps import Result, Step
from tqdist.tiles import Tiles, batches
from tqdist.tiles.graph import Pass
from tqdist.tiles.labelling import label

CALLS = []


class Copy(Step):
    """Takes the image's own values for labels, and logs each call of its kernel."""

    kind = "copy"

    def measure(self, image, results, tiles):
        def kernel(plane):
            CALLS.append(plane.shape)
            return plane

        return Result([{}], labels=tiles.map(kernel, image.channel(0), dtype="u4"))


def stored(tmp_path, pixels, steps=None, *, size_um=None, **options):
    """Return the image that comes of converting an array, and perhaps running steps on it."""
    size = {"resolution": (1e4 / size_um,) * 2, "resolutionunit": 3} if size_um else {}
    scan = write_tiff(tmp_path / "a.tif", pixels, tile=(64, 64), **size)
    if steps:
        return tqdist.run(steps, scan, tmp_path / "s.zarr", **options)["a"]
    return tqdist.convert(scan, tmp_path / "s.zarr", **options)["a"]


def levels(image):
    return range(image.info.level_count)


@pytest.fixture(scope="module")
def corpus(data, tmp_path_factory):
    """The store of the whole corpus, made on worker processes, and what the command said."""
    store = tmp_path_factory.mktemp("corpus") / "corpus.zarr"
    scans = [data / "scans" / name for name in (*EXPECTED, "incomplete")]
    done = tqdist_process("convert", *scans, "-o", store, "--cluster", "local", "--workers", 2)
    assert done.returncode == 1, done.stderr
    return SimpleNamespace(stack=tqdist.open(store), path=store, log=done.stderr)


def images_from(corpus, name):
    found = [image for image in corpus.stack.values() if image.record.scan.url.endswith(f"/{name}")]
    return sorted(found, key=lambda image: image.record.scene)


def test_whole_corpus_converts_on_worker_processes_to_its_right_answers(corpus):
    for name, expected in EXPECTED.items():
        for scene, image in zip(expected["scenes"], images_from(corpus, name), strict=True):
            assert_matches(name, scene, image.info, pixels_of(image.image()))
    assert len(corpus.stack.failures) == 1
    assert "folder _Image_Mouse13_PB_H7_ of pixels is missing" in " ".join(corpus.log.split())


def test_blocks_smaller_than_a_shard_do_not_overwrite_each_other(tmp_path):
    truth = np.arange(1, 64 * 2100 + 1, dtype="uint32").reshape(64, 2100)
    image = stored(tmp_path, truth, [Copy()], chunk_px=32, workers=4)
    np.testing.assert_array_equal(image.pixels()[0], truth)
    np.testing.assert_array_equal(image.labels("copy"), truth)


def test_every_level_spans_the_same_width_when_the_scan_has_steps_of_four(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for side in (1024, 256, 64):
            size = {"resolution": (side * 1e4 / 256,) * 2, "resolutionunit": 3}
            tiff.write(noise(side, side), subfiletype=int(side < 1024), metadata=None, **size)
    tqdist.convert(tmp_path / "a.tif", tmp_path / "s.zarr")
    group = json.loads((tmp_path / "s.zarr/a/zarr.json").read_text())
    datasets = group["attributes"]["ome"]["multiscales"][0]["datasets"]
    for dataset, width in zip(datasets, (1024, 512, 256), strict=True):
        array = json.loads((tmp_path / "s.zarr/a" / dataset["path"] / "zarr.json").read_text())
        assert array["shape"][-1] == width
        assert dataset["coordinateTransformations"][0]["scale"][-1] * width == pytest.approx(256)


def test_levels_do_not_drift_against_each_other(tmp_path):
    truth = np.zeros((1024, 1024), "uint8")
    truth[64:96, 64:96] = 200
    image = stored(tmp_path, truth, size_um=0.5)
    for level, first_um in zip(levels(image), (0, 0.25, 0.75), strict=True):
        pixels = image.pixels(level).compute().astype(float)
        assert float(pixels.x[0]) == pytest.approx(first_um)
        assert float((pixels * pixels.y).sum() / pixels.sum()) == pytest.approx(39.75)


def test_label_pyramid_invents_no_objects(tmp_path):
    truth = np.zeros((600, 600), "uint32")
    truth[101:301, 101:301], truth[101:301, 301:501] = 1000, 16_777_217
    image = stored(tmp_path, truth, [Copy()])
    found = [np.unique(image.labels("copy", level)).tolist() for level in levels(image)]
    assert found == [[0, 1000, 16_777_217]] * 3


@pytest.mark.parametrize("chunk_px", [200, 2048])
def test_pyramid_shapes_are_the_same_for_images_and_labels_at_any_chunk(tmp_path, chunk_px):
    image = stored(tmp_path, noise(601, 75), [Copy()], chunk_px=chunk_px)
    for level, shape in zip(levels(image), [(601, 75), (301, 38), (151, 19)], strict=True):
        assert image.pixels(level).shape[1:] == image.labels("copy", level).shape == shape


def test_float_levels_stay_float_and_keep_their_means(corpus):
    name = "qptiff/FIHC4_component_data.tif"
    coarse = images_from(corpus, name)[0].pixels(1).to_numpy()
    assert coarse.dtype == "float32"
    means = EXPECTED[name]["scenes"][0]["channel_means"]
    np.testing.assert_allclose(coarse.mean(axis=(1, 2), dtype=float), means, rtol=1e-5)


def test_marker_names_are_kept_and_preferred_to_dyes(corpus, tmp_path):
    assert corpus.stack["small_vectra"].info.channel_names == ["DAPI", "FITC", "Cy3"]
    header = "<Filter><Name>Wide</Name></Filter><Name>Opal 520</Name><Biomarker>CD8</Biomarker>"
    info, _ = read(write_qptiff(tmp_path / "a.qptiff", noise(1, 32, 32), [header]))
    assert info.channel_names == ["CD8"]


def test_units_are_not_misread(corpus):
    names = ("em_nm", "spots_cm_tag", "packbits_72dpi")
    sizes = [corpus.stack[name].info.pixel_size_um.x for name in names]
    assert sizes == [pytest.approx(0.008), pytest.approx(2.6), None]


def test_graphs_do_not_grow_with_the_image(tmp_path, monkeypatch):
    """Nine times the tiles, in graphs scaled down alike. Peak memory is for the benchmarks."""
    monkeypatch.setattr(batches, "MOST_TILES_PER_GRAPH", 1)
    largest, sizes, values = [], [], Pass.values

    def measured(work, window):
        lazy = values(work, window)
        sizes.append(len(lazy.dask))
        return lazy

    monkeypatch.setattr(Pass, "values", measured)
    for side in (8192, 24576):
        shape, tile = (side, side), np.ones((2048, 2048), "uint8")
        tiles = iter([tile] + [None] * ((side // 2048) ** 2 - 1))
        scan = write_tiff(
            tmp_path / f"{side}.tif", tiles, shape=shape, dtype="uint8", tile=tile.shape
        )
        sizes.clear()
        tqdist.convert(scan, tmp_path / f"{side}.zarr")
        largest.append(max(sizes))
    assert largest[1] <= largest[0]


def test_kernel_runs_once_per_tile_however_many_levels_there_are(tmp_path):
    CALLS.clear()
    image = stored(tmp_path, np.ones((256, 4096), "uint8"), [Copy()], chunk_px=256)
    assert len(levels(image)) == 5
    assert CALLS == [(256, 256)] * 16


def test_slide_is_stored_in_few_files(corpus):
    files = [path for path in (corpus.path / "yb10kx5k.zstd/0/c").rglob("*") if path.is_file()]
    assert 1 <= len(files) <= 18


def test_diagonal_is_one_object_across_chunk_corners(tmp_path):
    (image,) = images_of(write_tiff(tmp_path / "a.tif", np.eye(8, dtype="uint8")))
    labels, count = label(Tiles(chunk_px=4), image.channel(0))
    assert count == 1
    np.testing.assert_array_equal(Tiles(chunk_px=4).load(labels), np.eye(8))


def test_svs_reaches_worker_processes_in_its_true_colours(corpus):
    means = corpus.stack["CMU-1-Small-Region"].pixels().mean(["y", "x"])
    np.testing.assert_allclose(means, [214.01, 194.81, 207.90], atol=0.01)


@pytest.mark.parametrize("start", [2**32 - 3000, 2**32 + 2**31 + 16])
def test_ndpi_past_four_gigabytes_is_right_to_its_last_row(tmp_path, start):
    truth = write_ndpi(tmp_path / "a.ndpi", noise(2, 64, 64, 3), start=start)
    np.testing.assert_array_equal(read(tmp_path / "a.ndpi")[1], truth)


def test_unscanned_areas_are_white_and_hold_no_tissue(tmp_path):
    stain = ndi.uniform_filter(noise(64, 64, 3), (3, 3, 1)) // 2 + np.uint8([100, 20, 90])
    scan = write_sparse_tiff(tmp_path / "a.tif", stain)
    image = tqdist.run(["tissue"], scan, tmp_path / "s.zarr")["a"]
    pixels, tissue = image.pixels().to_numpy(), image.labels("tissue").to_numpy()
    assert (pixels[:, :64, 64:] == 255).all()
    assert (pixels[:, 64:, :64] == 255).all()
    assert tissue[8:56, 8:56].all()
    assert not tissue[:56, 72:].any()


class TwoPositions:
    """Stands in for a compressed ND2 of three times at two positions. A pixel is 10 p + t."""

    def __init__(self, _):
        self.sizes = {"T": 3, "P": 2, "Y": 4, "X": 5}
        self.dtype, self.components_per_channel, self.is_legacy = "uint8", 1, False
        self.attributes = SimpleNamespace(
            heightPx=4, widthPx=5, widthBytes=5, componentCount=1, compressionType="lossless"
        )
        self.metadata, self.experiment = SimpleNamespace(channels=[]), []
        self._rdr = SimpleNamespace(_frame_offsets=dict.fromkeys(range(6), 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def read_frame(self, index):
        t, position = divmod(index, 2)
        return np.full((4, 5), 10 * position + t, "uint8")


def test_positions_are_not_mixed_into_time(data, tmp_path, monkeypatch):
    assert len(images_of(data / "scans/nd2/cluster.nd2")) == 1
    (tmp_path / "a.nd2").write_bytes((data / "scans/nd2/cluster.nd2").read_bytes())
    monkeypatch.setattr(nd2, "ND2File", TwoPositions)
    films = [pixels_of(image)[:, 0, 0, 0, 0].tolist() for image in images_of(tmp_path)]
    assert films == [[0, 1, 2], [10, 11, 12]]


def test_mosaics_and_scenes_have_their_own_sizes(corpus):
    shapes = [
        [image.info.shape[2:] for image in images_from(corpus, f"czi/{name}.czi")]
        for name in ("mosaic_test", "two_scenes")
    ]
    assert shapes == [[(1, 624, 1756)], [(2, 251, 251)] * 2]
