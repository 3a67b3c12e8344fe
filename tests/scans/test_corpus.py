"""Every real file gives its right answer, whole or cut off."""

import shutil

import numpy as np
import pytest

from tests.scans.corpus import EXPECTED, assert_matches, images_of, pixels_of
from tqdist.errors import InputError
from tqdist.raster import Window


@pytest.mark.parametrize("name", EXPECTED)
def test_real_scan_matches_its_right_answer(data, name):
    images = images_of(data / "scans" / name)
    for scene, image in zip(EXPECTED[name]["scenes"], images, strict=True):
        pixels = pixels_of(image)
        assert_matches(name, scene, image.info, pixels)
        assert image.info.name == (scene["name"] or image.info.name)
        *_, y, x = pixels.shape
        window = Window(y // 3, y // 2 + 1, x // 5, x // 2 + 1)
        np.testing.assert_array_equal(pixels_of(image, window), pixels[..., *window.slices])


def cut_copies(path, folder, fraction):
    """Yield a copy of a scan with one of its files cut, for each file that tells something new."""
    copy = folder / path.name
    companion = path.with_name(f"_{path.stem}_")
    for original in (path, companion)[: 1 + companion.exists()]:
        if original.is_dir():
            shutil.copytree(original, folder / original.name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(original, copy)
    files = sorted((file for file in folder.rglob("*") if file.is_file()), key=str)
    for file in files[:8]:
        whole = file.read_bytes()
        file.write_bytes(whole[: int(len(whole) * fraction)])
        yield copy
        file.write_bytes(whole)


@pytest.mark.parametrize("fraction", [0.1, 0.6, 0.99])
@pytest.mark.parametrize("name", EXPECTED)
def test_cut_scan_is_refused_by_name_or_exactly_right(data, tmp_path, name, fraction):
    for copy in cut_copies(data / "scans" / name, tmp_path, fraction):
        refusal = None
        try:
            results = [(image.info, pixels_of(image)) for image in images_of(copy)]
        except InputError as error:
            refusal = str(error)
        if refusal:
            assert refusal.startswith(f"Cannot read {copy.name}: ")
        else:
            for scene, result in zip(EXPECTED[name]["scenes"], results, strict=True):
                assert_matches(name, scene, *result)


def test_vsi_without_its_folder_is_refused_naming_the_folder(data):
    with pytest.raises(InputError, match=r"folder _Image_Mouse13_PB_H7_ .*is missing"):
        images_of(data / "scans/incomplete/Image_Mouse13_PB_H7.vsi")
