"""TIFF with no dialect of its own, and the dialects that tifffile's series already describe."""

from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

from tqdist.errors import InputError
from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene

if TYPE_CHECKING:
    from tifffile import TiffPageSeries

# Pages that nothing explains become z, as in ImageJ. A wavelength (E) is a channel.
_AXES = {"T": "t", "C": "c", "S": "c", "E": "c", "Z": "z", "I": "z", "Q": "z"}
_PHOTOGRAPHS = ("label", "macro", "thumbnail", "overview")


def _scenes(opened: Opened) -> list[Scene]:
    from tqdist.scans.tiff.structure import all_pages

    all_pages(opened)
    first, *others = opened.tiff.series
    kept = [first, *(series for series in others if not _is_side_image(series, first))]
    return [series_scene(opened, series) for series in kept]


def _is_side_image(series: "TiffPageSeries", main: "TiffPageSeries") -> bool:
    """Return whether a series is a preview, a mask or a photograph of the slide."""
    page, main_page = series.keyframe, main.keyframe
    if page.is_reduced or page.is_mask or page.is_subifd:
        return True
    if any(word in f"{series.name} {page.description[:200]}".lower() for word in _PHOTOGRAPHS):
        return True
    # Writers leave many previews unmarked. Only tifffile's own series are known to be meant.
    smaller = page.imagelength * page.imagewidth < main_page.imagelength * main_page.imagewidth
    return smaller and series.kind != "shaped"


def series_scene(opened: Opened, series: "TiffPageSeries") -> Scene:
    """Return the scene of a tifffile series."""
    from tqdist.scans.tiff.scenes import scene_of, series_planes

    pages = series_planes(opened, series)
    sizes: dict[str, int] = {}
    for axis, length in zip(series.axes, series.shape, strict=True):
        if prod(sizes.values()) < len(pages) and length > 1:
            if axis not in _AXES or _AXES[axis] in sizes:
                raise InputError(
                    f"its axes {series.axes} of {series.shape} cannot be placed as time, channel "
                    "and z. Save it as OME-TIFF or as an ImageJ hyperstack"
                )
            sizes[_AXES[axis]] = length
    scene = scene_of(pages, sizes or {"z": 1})
    return replace(scene, name=series.name if series.kind == "shaped" else "")


READER = Reader(
    "TIFF",
    (".tif", ".tiff", ".btf", ".tf8", ".tf2"),
    lambda opened: opened.is_tiff,
    _scenes,
    rank=9,
)
