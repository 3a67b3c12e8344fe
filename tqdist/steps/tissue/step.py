"""The `tissue` step."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from tqdist.image import ChannelRef, Image, ImageInfo
from tqdist.raster import Array, Enlarged, Window
from tqdist.steps.base import Earlier, Result, Step
from tqdist.steps.shared.samples import noise_sd
from tqdist.steps.tissue.glass import detail, find_padding, is_brightfield, outskirts, spread
from tqdist.steps.tissue.outline import Outliner
from tqdist.steps.tissue.shapes import pieces, rim
from tqdist.steps.tissue.signal import TEXTURE_GAIN, TEXTURE_SIGMA_PX, Search
from tqdist.tiles import Tiles

BLUR_REACH_PX = 12
LARGEST_SPECK_SHARE = 0.001
SMALLEST_SLIDE_UM2 = 2000.0**2
CHANNELS_AT_ONCE = 4
DIMMEST_8_BIT_GLASS = 128
CLOSE_LOOK_PX = 48


class Tissue(Step):
    """Find the pieces of tissue on an overview. Later steps keep to them."""

    kind: ClassVar[str] = "tissue"
    masks: ClassVar[bool] = True
    columns: ClassVar[tuple[str, ...]] = ("count", "area_px", "area_um2", "fraction")

    modality: Literal["auto", "brightfield", "fluorescence"] = Field(
        "auto", description="Whether the glass is light or dark. `auto` asks the scan, then looks."
    )
    channels: tuple[ChannelRef, ...] | None = Field(
        None, min_length=1, description="Channels that may show tissue. By default, all."
    )
    contrast: float = Field(
        0.03,
        gt=0,
        lt=1,
        description="Least difference from the glass, as a share of the glass's level. "
        "Lower it for very pale tissue.",
    )
    dust_area_um2: float = Field(
        10_000.0, ge=0, description="Isolated pieces smaller than this are dust. 0 keeps them all."
    )

    def check(self, info: ImageInfo) -> None:
        """Refuse a stack that is not flat, and unknown channels."""
        super().check(info)
        for channel in self.channels or ():
            info.channel_index(channel)

    def measure(self, image: Image, results: Mapping[str, Earlier], tiles: Tiles) -> Result:
        """Label the pieces, and measure each."""
        info = image.info
        mask, brightfield = self._find(image, tiles)
        ids, areas = pieces(mask)
        ids = ids.astype(np.min_scalar_type(len(areas) - 1))
        labels = Enlarged(ids, 2**info.overview_level, (info.shape.y, info.shape.x))
        objects = _measure_pieces(labels, info.pixel_area_um2)
        area_px = int(objects["area_px"].sum())
        totals = {
            "count": len(objects),
            "area_px": area_px,
            "area_um2": area_px * info.pixel_area_um2,
            "fraction": area_px / (info.shape.y * info.shape.x),
        }
        modality = "brightfield" if brightfield else "fluorescence"
        fitted = {"modality": modality, "level": info.overview_level}
        return Result(totals=[totals], objects=objects, labels=labels, fitted=fitted)

    def _find(self, image: Image, tiles: Tiles) -> tuple[Array, bool]:
        """Return the mask at the overview's level, and whether the image is brightfield."""
        info = image.info
        count = len(self.channels or info.channels)
        held = list(self._planes(image, tiles)) if count <= CHANNELS_AT_ONCE else None
        grey = np.asarray(sum(held or self._planes(image, tiles))) / count
        scanned = info.scanned(info.overview_level)
        if scanned.all() or not scanned.any():
            scanned = ~find_padding(grey)
        brightfield = self._is_brightfield(info, grey, scanned)
        search = Search(
            scanned, outskirts(scanned), self.contrast, BLUR_REACH_PX / 2**info.overview_level
        )
        signal = np.zeros_like(scanned)
        for plane in held or self._planes(image, tiles):
            signal |= (
                search.stained(plane)
                if brightfield
                else search.glowing(plane, _quantum(plane, info))
            )
            if signal[scanned].all():
                break
        mask = self._outliner(info, scanned, brightfield=brightfield).outline(signal)
        if info.fields and not brightfield and self._hides_cells(image, scanned & ~mask):
            return scanned, brightfield
        is_island = scanned.mean() < 0.5 and not scanned[rim(np.ones_like(scanned), 1)].any()
        # A small featureless rectangle on pure black or white is the specimen, not a blank scan.
        return scanned if is_island and not mask.any() else mask, brightfield

    def _hides_cells(self, image: Image, glass: Array) -> bool:
        """Return whether the supposed glass has texture at full resolution.

        Fields are often wholly within tissue, and packed cells pass for noise in an overview.
        """
        planes, factor = image.channels(self.channels), 2**image.info.overview_level
        deep = np.argwhere(glass & ~rim(glass, CLOSE_LOOK_PX / factor))
        points = deep[len(deep) * np.arange(1, 10, 2) // 10] * factor if len(deep) else deep
        squares = (Window(y, y, x, x).grow(CLOSE_LOOK_PX) for y, x in points.tolist())
        looks = (planes.read(each.clip(Window.covering(planes.shape))) for each in squares)
        return sum(any(map(self._has_texture, look)) for look in looks) > len(points) / 2

    def _has_texture(self, pixels: Array) -> bool:
        plane = np.nan_to_num(pixels, posinf=0, neginf=0)
        least = max(3 * TEXTURE_GAIN * noise_sd(plane), self.contrast * abs(plane.mean()) / 4)
        return bool(spread(detail(plane.astype(np.float32), TEXTURE_SIGMA_PX)) > least)

    def _planes(self, image: Image, tiles: Tiles) -> Iterator[Array]:
        """Yield each channel's overview, holding only a few at once."""
        channels = self.channels or range(image.info.shape.c)
        for first in range(0, len(channels), CHANNELS_AT_ONCE):
            some = channels[first : first + CHANNELS_AT_ONCE]
            for plane in tiles.load(image.channels(some, level=image.info.overview_level)):
                yield np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)

    def _is_brightfield(self, info: ImageInfo, grey: Array, scanned: Array) -> bool:
        stated = info.modality if self.modality == "auto" else self.modality
        if stated:
            return stated == "brightfield"
        least_level = DIMMEST_8_BIT_GLASS if info.dtype == "uint8" else 0
        return info.shape.c <= 3 and is_brightfield(
            grey, scanned, rgb=info.rgb, least_level=least_level
        )

    def _outliner(self, info: ImageInfo, scanned: Array, *, brightfield: bool) -> Outliner:
        pixel_um2 = info.pixel_area_um2 * 4**info.overview_level
        area_px = scanned.size if info.fields else scanned.sum()  # Fields span their slide.
        whole_slide = area_px * pixel_um2 >= SMALLEST_SLIDE_UM2 or (
            np.isnan(pixel_um2) and info.overview_level > 1
        )
        speck_px = float(
            np.fmin(self.dust_area_um2 / pixel_um2, LARGEST_SPECK_SHARE * scanned.sum())
        )
        # In a fluorescent field of view, a lone speck is as likely to be the cell of interest.
        if self.dust_area_um2 == 0 or not (brightfield or whole_slide):
            speck_px = 0
        return Outliner(scanned, speck_px, brightfield, whole_slide)


def _quantum(plane: Array, info: ImageInfo) -> float:
    """Return the smallest difference in a channel that can mean anything."""
    return 1e-4 * float(np.abs(plane).max()) if np.dtype(info.dtype).kind == "f" else 1


def _measure_pieces(labels: Enlarged, pixel_area_um2: float) -> pd.DataFrame:
    """Return each piece's area and centre at full resolution, where the last blocks are cut."""
    starts = [np.arange(0, side, labels.factor) for side in labels.shape]
    heights, widths = (
        np.diff(each, append=side) for each, side in zip(starts, labels.shape, strict=True)
    )
    ids, weights = labels.coarse.ravel(), np.outer(heights, widths)
    y, x = (starts[0] + (heights - 1) / 2)[:, None], starts[1] + (widths - 1) / 2
    area_px, y_sum, x_sum = (np.bincount(ids, (weights * each).ravel())[1:] for each in (1, y, x))
    return pd.DataFrame(
        {
            "label": np.arange(1, len(area_px) + 1),
            "y_px": y_sum / area_px,
            "x_px": x_sum / area_px,
            "area_px": area_px.astype(np.int64),
            "area_um2": area_px * pixel_area_um2,
        }
    )
