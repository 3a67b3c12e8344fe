"""TIFF with no dialect of its own, and the dialects that tifffile's series already describe."""

import logging
from dataclasses import replace
from math import prod
from typing import TYPE_CHECKING

from tqdist.errors import InputError
from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene

if TYPE_CHECKING:
    from tifffile import TiffPageSeries

MAX_GUESSED_CHANNELS = 8
"""So few unexplained pages are nearly always dyes, which a projection along z would merge."""

_AXES = {"T": "t", "C": "c", "S": "c", "E": "c", "Z": "z"}  # E is a wavelength.
_PAGE_NAME = 285
_PHOTOGRAPHS = ("label", "macro", "thumbnail", "overview")


def _scenes(opened: Opened) -> list[Scene]:
    from tqdist.scans.tiff.structure import all_pages

    all_pages(opened)
    every = opened.tiff.series
    main = next((series for series in every if not series.keyframe.is_reduced), every[0])
    kept = [series for series in every if series is main or not _is_side_image(series, main)]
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
    names = [str(plane.page.tags.valueof(_PAGE_NAME, "")) for plane in pages]
    are_named = all(names) and len(set(names)) == len(pages)
    sizes: dict[str, int] = {}
    for axis, length in zip(series.axes, series.shape, strict=True):
        if prod(sizes.values()) < len(pages) and length > 1:
            letter = _guess(opened, series, length, are_named) if axis in "IQ" else _AXES.get(axis)
            if letter is None or letter in sizes:
                raise InputError(
                    f"its axes {series.axes} of {series.shape} cannot be placed as time, channel "
                    "and z. Save it as OME-TIFF or as an ImageJ hyperstack"
                )
            sizes[letter] = length
    return replace(
        scene_of(pages, sizes or {"z": 1}),
        name=series.name if series.kind == "shaped" else "",
        channel_names=names if are_named and list(sizes) == ["c"] else (),
    )


def _guess(opened: Opened, series: "TiffPageSeries", length: int, are_named: bool) -> str | None:
    """Return the axis of pages that nothing explains; None if there are several such axes."""
    if sum(a in "IQ" and n > 1 for a, n in zip(series.axes[:-2], series.shape, strict=False)) > 1:
        return None
    is_free = "C" not in series.axes and series.keyframe.samplesperpixel == 1
    are_channels = is_free and (are_named or "Z" in series.axes or length <= MAX_GUESSED_CHANNELS)
    if not are_named and opened.is_first:
        logging.getLogger(__name__).warning(
            "%s does not say what its %d pages are; they are taken as %s. "
            "If they are not, save it as an ImageJ hyperstack.",
            opened.file.name,
            length,
            "channels" if are_channels else "z planes",
        )
    return "c" if are_channels else "z"


READER = Reader(
    "TIFF",
    (".tif", ".tiff", ".btf", ".tf8", ".tf2"),
    lambda opened: opened.is_tiff,
    _scenes,
    rank=9,
)
