"""PNG, JPEG and JPEG 2000 of the kinds that the corpus lacks."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from tests.scans.building import noise
from tests.scans.corpus import images_of, pixels_of, read
from tqdist.errors import InputError
from tqdist.raster import Window


@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 3)])
def test_16_bit_png_keeps_its_values(tmp_path, shape):
    truth = noise(*shape, dtype="uint16")
    imagecodecs.imwrite(tmp_path / "a.png", truth)
    pixels = read(tmp_path / "a.png")[1]
    np.testing.assert_array_equal(pixels, np.atleast_3d(truth).transpose(2, 0, 1).squeeze())


def test_palette_that_is_a_display_ramp_keeps_the_measurements(tmp_path):
    picture = Image.fromarray(truth := noise(9, 11))
    picture.putpalette([part for value in range(256) for part in (0, value, 0)])
    picture.save(tmp_path / "a.png")
    info, pixels = read(tmp_path / "a.png")
    np.testing.assert_array_equal(pixels, truth)
    assert info.channels[0].color == "00FF00"


@pytest.mark.parametrize("colors", [4, 256])
def test_palette_of_a_colour_picture_gives_the_colours(tmp_path, colors):
    picture = Image.fromarray(noise(30, 30, 3)).quantize(colors)
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read(tmp_path)[1].transpose(1, 2, 0), picture.convert("RGB"))


@pytest.mark.parametrize("samples", [2, 4])
@pytest.mark.parametrize(("tissue", "empty"), [(200, 255), (20, 0)])
def test_transparent_png_areas_look_like_the_background(tmp_path, samples, tissue, empty):
    stored = np.full((4, 4, samples), tissue, "uint8")
    stored[..., -1] = 255
    stored[0] = [128] * (samples - 1) + [0]
    Image.fromarray(stored).save(tmp_path / "a.png")
    pixels = read(tmp_path)[1]
    assert (pixels[..., 0, :] == empty).all()
    assert (pixels[..., 1:, :] == tissue).all()


def test_png_too_large_to_decode_whole_is_refused_at_once(tmp_path):
    whole = imagecodecs.png_encode(noise(4, 4, 3))
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + whole[24:29]
    (tmp_path / "a.png").write_bytes(
        whole[:12] + header + zlib.crc32(header).to_bytes(4) + whole[33:]
    )
    with pytest.raises(InputError, match=r"7\.0 GiB at a time, past the limit of 2 GiB"):
        images_of(tmp_path)


def test_png_is_decoded_once_for_all_its_windows_and_not_when_opened(tmp_path, monkeypatch):
    imagecodecs.imwrite(tmp_path / "a.png", truth := noise(40, 40))
    calls, decode = [], imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda data: calls.append(1) or decode(data))
    (image,) = images_of(tmp_path)
    assert not calls
    for window in Window(0, 40, 0, 40).split(16, 16):
        np.testing.assert_array_equal(pixels_of(image, window).squeeze(), truth[window.slices])
    assert len(calls) == 1


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_gives_rgb_and_is_refused_when_cut(tmp_path, mode, progressive):
    path = tmp_path / "a.jpg"
    Image.new("RGB", (200, 200), (200, 40, 90)).convert(mode).save(path, progressive=progressive)
    np.testing.assert_allclose(read(path)[1][:, 9, 9], [200, 40, 90], atol=2)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"a\.jpg: it is cut off"):
        read(path)


def test_format_follows_the_content_not_the_name(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.png_encode(truth := noise(5, 6)))
    np.testing.assert_array_equal(read(tmp_path)[1], truth)


@pytest.mark.parametrize("suffix", ["jp2", "j2k"])
@pytest.mark.parametrize("options", [{}, {"irreversible": True, "mct": 1, "progression": "RPCL"}])
def test_tiled_jpeg_2000_decodes_only_the_tiles_of_a_window(tmp_path, monkeypatch, suffix, options):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(noise(150, 170, 3)).save(path, tile_size=(48, 40), plt=True, **options)
    with Image.open(path) as picture:
        truth = np.asarray(picture).transpose(2, 0, 1)
    (image,) = images_of(path)
    assert image.level(0).grain == (40, 48)
    np.testing.assert_array_equal(pixels_of(image).squeeze(), truth)
    calls, decode = [], imagecodecs.jpeg2k_decode
    monkeypatch.setattr(
        imagecodecs, "jpeg2k_decode", lambda *a, **k: calls.append(1) or decode(*a, **k)
    )
    window = Window(125, 150, 100, 170)
    np.testing.assert_array_equal(pixels_of(image, window).squeeze(), truth[:, *window.slices])
    assert len(calls) == 2


def test_12_bit_jpeg_2000_keeps_its_values(tmp_path):
    truth = noise(40, 50, 3, dtype="uint16") >> 4
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(truth, bitspersample=12))
    np.testing.assert_array_equal(read(tmp_path)[1], truth.transpose(2, 0, 1), strict=True)
