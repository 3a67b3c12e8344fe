"""Akoya QPTIFF and inForm component TIFF: one page per channel, each with its own XML."""

from dataclasses import replace
from xml.etree import ElementTree

from tqdist.errors import InputError
from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene, hex_color


def _accepts(opened: Opened) -> bool:
    return opened.is_tiff and "-QPI-ImageDescription" in opened.tiff.pages.first.description[:200]


def _scenes(opened: Opened) -> list[Scene]:
    from tqdist.scans.tiff.scenes import checked, scene_of
    from tqdist.scans.tiff.structure import all_pages

    pages, headers = [], []
    for page in all_pages(opened):
        if "FullResolution" in page.description:
            header = ElementTree.fromstring(page.description)
            if header.findtext("ImageType") == "FullResolution":
                pages.append(checked(opened, page))
                headers.append(header)
    if not pages:
        raise InputError("it has no full-resolution page. Export it again")
    scene = scene_of(pages, {"c": len(pages)})
    names, colors = [*map(_name, headers)], [*map(_color, headers)]
    exposures_ms = [*map(_exposure_ms, headers)]
    return [replace(scene, channel_names=names, colors=colors, exposures_ms=exposures_ms)]


def _exposure_ms(header: ElementTree.Element) -> float | None:
    """Return a raw band's exposure. Unmixing has already allowed for a component's."""
    is_raw = (header.findtext("IsUnmixedComponent") or "").lower() != "true"
    stated_us = (header.findtext("ExposureTime") or "").strip()
    return int(stated_us) / 1000 or None if is_raw and stated_us.isdecimal() else None


def _name(header: ElementTree.Element) -> str | None:
    """Return the marker, or else the dye. Only the top level counts: `Name` recurs deeper."""
    marker = (header.findtext("Biomarker/Name") or header.findtext("Biomarker") or "").strip()
    return marker if marker.lower() not in ("", "none", "--") else header.findtext("Name")


def _color(header: ElementTree.Element) -> str | None:
    parts = [part.strip() for part in (header.findtext("Color") or "").split(",")]
    valid = len(parts) == 3 and all(part.isdecimal() and int(part) < 256 for part in parts)
    return hex_color(*map(int, parts)) if valid else None


READER = Reader("QPTIFF", (".qptiff",), _accepts, _scenes, rank=3)
