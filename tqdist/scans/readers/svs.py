"""Aperio SVS: tiled JPEG or JPEG 2000, with the pixel size in the description."""

import re
from dataclasses import replace

from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene
from tqdist.scans.units import to_um


def _scenes(opened: Opened) -> list[Scene]:
    from tqdist.scans.tiff.scenes import checked, scene_of
    from tqdist.scans.tiff.structure import all_pages

    first, *others = all_pages(opened)
    # Focal planes repeat the first page. The thumbnail, label and macro are in strips.
    planes = [first, *(page for page in others if page.is_tiled and page.shape == first.shape)]
    scene = scene_of([checked(opened, page) for page in planes], {"z": len(planes)})
    fields = dict(re.findall(r"\|\s*([^|=]+?)\s*=\s*([^|]*)", first.description))
    size_um = to_um(fields.get("MPP", "").replace(",", "."), "um")
    return [
        replace(
            scene,
            channel_names=[fields.get("Dye")],
            pixel_size_um=(None, size_um, size_um) if size_um else scene.pixel_size_um,
        )
    ]


READER = Reader(
    "SVS", (".svs",), lambda opened: opened.is_tiff and opened.tiff.is_svs, _scenes, rank=3
)
