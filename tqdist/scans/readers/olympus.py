"""Olympus VSI, through slideio. The pixels are in `.ets` files, in a folder beside the header."""

import json
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from tqdist.errors import InputError
from tqdist.image import Shape
from tqdist.raster import Array, Window
from tqdist.scans.opened import Opened, cut_off
from tqdist.scans.readers import Reader, stem_of
from tqdist.scans.scan import ScanFile
from tqdist.scans.scene import Scene, is_photograph
from tqdist.scans.units import to_um

_VOLUME, _STACK_NAME, _STACK_TYPE, _HAS_EXTERNAL_FILE = 2001, 2030, 2074, 20005


def _folder_name(file: ScanFile) -> str:
    return f"_{stem_of(file.name)}_"


def _accepts(opened: Opened) -> bool:
    # As a TIFF it holds only a preview, so it must never be taken for one.
    return opened.is_tiff and (opened.named(".vsi") or opened.head[8:12] == b"\x18\0IS")


def _scenes(opened: Opened) -> list[Scene]:
    import slideio

    from tqdist.scans.tiff.structure import all_pages

    all_pages(opened)
    stacks = [file for file in opened.scan.files if file.name.lower().endswith(".ets")]
    for file in stacks:
        _check_tiles(opened.part(file))
    slide = slideio.open_slide(str(opened.path), "VSI")
    opened.callback(slide.close)
    scenes = [slide.get_scene(index) for index in range(slide.num_scenes)]
    for scene in scenes:
        opened.callback(scene.close)
    scenes = [scene for scene in scenes if not is_photograph(scene.name)]
    # slideio passes over the images whose pixels it cannot find.
    if len(scenes) < max(1, _declared_images(json.loads(slide.raw_metadata))):
        state = "is missing some of its .ets files" if stacks else "is missing"
        raise InputError(
            f"its folder {_folder_name(opened.file)} of pixels {state}. "
            "Copy the whole folder beside the .vsi file, and keep their names alike"
        )
    return [_scene(scene) for scene in scenes]


def _check_tiles(part: Opened) -> None:
    """Refuse an `.ets` file that ends before its table of tiles, or before any tile."""
    magic, axes, offset, count = struct.unpack("<4s8xI16xQI", part.read(0, 44))
    if magic != b"SIS\0" or axes > 16:
        raise InputError(f"{part.file.name} in its folder is damaged. Copy it again")
    entry = struct.Struct(f"<{4 + 4 * axes}xQI4x")
    end = max(map(sum, entry.iter_unpack(part.read(offset, count * entry.size))), default=0)
    if end > part.file.size:
        raise cut_off(part.file, end)


def _declared_images(header: dict[str, Any]) -> int:
    """Count the images with pixels in the folder, leaving out the label and the overview."""
    count = 0
    for volume in _tagged(header, _VOLUME):
        kinds, external = (
            {str(node["value"]) for node in _tagged(volume, tag)}
            for tag in (_STACK_TYPE, _HAS_EXTERNAL_FILE)
        )
        named = any(is_photograph(str(node["value"])) for node in _tagged(volume, _STACK_NAME))
        count += kinds <= {"0"} and "1" in external and not named
    return count


def _tagged(node: dict[str, Any], tag: int) -> Iterator[dict[str, Any]]:
    for child in node["value"] if isinstance(node.get("value"), list) else ():
        if isinstance(child, dict):
            yield from [child] if child.get("tag") == tag else _tagged(child, tag)


def _scene(scene: Any) -> Scene:
    (width, height), count = scene.size, scene.num_channels
    dtype = np.dtype(scene.get_channel_data_type(0))
    names = [scene.get_channel_name(index) for index in range(count)]
    rgb = count == 3 and not all(names)
    samples = 3 if rgb else 1

    def read(t: int, z: int, group: int, window: Window) -> Array:
        block: Array = scene.read_block(
            (window.x0, window.y0, *window.shape[::-1]),
            channel_indices=[] if rgb else [group],
            slices=(z, z + 1),
            frames=(t, t + 1),
        )
        return block.reshape(*window.shape, samples).transpose(2, 0, 1)

    tile = scene.get_zoom_level_info(0).tile_size if scene.num_zoom_levels else None
    x, y = (to_um(step, "m") for step in scene.resolution)
    return Scene(
        Shape(scene.num_t_frames, count, scene.num_z_slices, height, width),
        dtype,
        read,
        samples=samples,
        grain=(tile.height, tile.width) if tile and tile.height and tile.width else None,
        name=scene.name,
        rgb=rgb,
        channel_names=names,
        pixel_size_um=(to_um(scene.z_resolution, "m"), y, x),
        time_step_s=scene.t_resolution,
    )


READER = Reader(
    "VSI",
    (".vsi",),
    _accepts,
    _scenes,
    companions=lambda file: [file.location.parent / _folder_name(file)],
)
