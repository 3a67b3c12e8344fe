"""Hamamatsu NDPI: each level is one JPEG, decoded piecewise between its restart markers."""

from dataclasses import replace

from tqdist.errors import InputError
from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene

_MAGNIFICATION, _Z_OFFSET_NM, _FILTER = 65421, 65424, 65434


def _scenes(opened: Opened) -> list[Scene]:
    from tqdist.scans.tiff.scenes import checked, scene_of
    from tqdist.scans.tiff.structure import all_pages

    # The macro photograph and the tissue map have negative magnifications.
    pages = [page for page in all_pages(opened) if page.tags.valueof(_MAGNIFICATION, 1) > 0]
    if not pages:
        raise InputError("it holds only a photograph of the slide. Scan the slide again")
    finest = max(pages, key=lambda page: page.imagewidth)
    by_depth = {
        int(page.tags.valueof(_Z_OFFSET_NM, 0)): page
        for page in pages
        if page.shape == finest.shape
    }
    depths_nm = sorted(by_depth)
    dye = str(finest.tags.valueof(_FILTER, "")).strip()
    is_fluorescence = dye and "bright" not in dye.lower()
    scene = scene_of(
        [checked(opened, by_depth[depth]) for depth in depths_nm],
        {"z": len(depths_nm)},
        "fluorescence" if is_fluorescence else None,
    )
    step_um = (depths_nm[-1] - depths_nm[0]) / max(1, len(depths_nm) - 1) / 1000
    return [replace(scene, channel_names=[dye], pixel_size_um=(step_um, *scene.pixel_size_um[1:]))]


READER = Reader(
    "NDPI", (".ndpi",), lambda opened: opened.is_tiff and opened.tiff.is_ndpi, _scenes, rank=3
)
