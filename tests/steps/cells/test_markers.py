import numpy as np
import pytest
from pydantic import ValidationError

from tests.stepping import image_of
from tqdist.errors import InputError
from tqdist.steps.cells import Cells
from tqdist.steps.cells.detector import shipped_model
from tqdist.steps.cells.markers import usual_marker


def info_of(*names, pixel_size_um=0.5, rgb=False):
    pixels = np.zeros((len(names), 8, 8), np.uint8)
    return image_of(pixels, channel_names=names, pixel_size_um=pixel_size_um, rgb=rgb).info


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("CD3 (Opal 520)", "CD3"),
        ("Opal 570 cd8a", "CD8"),
        ("T-bet", "Tbet"),
        ("KI-67_AF647", "Ki67"),
        ("FoxP3", "FOXP3"),
        ("CD45 RO", "CD45RO"),
        ("CD206", "CD206"),
        ("CD3-488", "CD3"),
        ("CD34", None),
        ("CD31", None),
        ("CD44", None),
        ("Cy3", None),
    ],
)
def test_usual_markers_are_known_in_any_spelling(name, marker):
    assert usual_marker(name) == marker


def test_without_markers_the_usual_channels_are_sought():
    sought = Cells().sought(info_of("CD68 (Opal 650)", "Hoechst", "CD34", "t-bet"))
    assert [each[:3] for each in sought] == [("CD68", "macrophage", 0), ("Tbet", "nuclear", 3)]


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (["CD8"], ("CD8", "lymphocyte", 1)),
        ({"CD8": "nuclear"}, ("CD8", "nuclear", 1)),
        ({"CD20": {"channel": "647"}}, ("CD20", "lymphocyte", 2)),
        ({647: "macrophage"}, ("647", "macrophage", 2)),
    ],
)
def test_stated_markers_find_their_channels(markers, expected):
    (sought,) = Cells(markers=markers).sought(info_of("DAPI", "CD8 (Opal 570)", "647"))
    assert sought[:3] == expected


@pytest.mark.parametrize(
    ("settings", "info", "message"),
    [
        ({}, info_of("DAPI", "Cy3"), "no channel named after a usual marker"),
        ({}, info_of("blue", "CD3"), "--set cells.nuclear_channel=NAME"),
        ({}, info_of("DAPI", "CD3 a", "CD3 b"), "CD3 in several channels"),
        ({}, info_of("DAPI", "CD3", pixel_size_um=None), "Give --pixel-size"),
        ({}, info_of("DAPI", "CD3", pixel_size_um=352.8), "has pixels of 352.8 µm"),
        ({}, info_of(*"RGB", rgb=True), "markers={CD3: lymphocyte}"),
        ({"markers": ["CD3", "CD8"]}, info_of(*"RGB", rgb=True), "H-DAB of one marker"),
        ({"markers": {"CD3": {"channel": 0}}}, info_of(*"RGB", rgb=True), "nuclear_channel=NAME"),
        ({}, info_of("DAPI", "Opal 520"), "unmix.markers"),
        ({}, info_of("blue", "Ki67 (nuclear)"), "both the nuclear stain and Ki67"),
        ({"markers": ["CD4"]}, info_of("DAPI", "CD45"), "no channel 'CD4'"),
        ({"model": "missing.onnx"}, info_of("DAPI", "CD3"), "Cannot read the model"),
        ({"model": shipped_model("nuclear")}, info_of("DAPI", "CD3"), "of kind 'nuclear'"),
    ],
)
def test_what_cannot_run_says_what_to_set(settings, info, message):
    with pytest.raises(InputError, match=message):
        Cells(**settings).check(info)


def test_an_unusual_marker_needs_its_kind():
    with pytest.raises(ValidationError, match="Give the kind of 'PD1'"):
        Cells(markers=["PD1"])
