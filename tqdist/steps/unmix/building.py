"""Measures a spectral library on single-stain images and an unstained one."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil, prod, sqrt

import numpy as np
import pandas as pd

from tqdist.errors import InputError
from tqdist.image import Image, ImageInfo
from tqdist.raster import Array
from tqdist.steps.unmix.library import AUTOFLUORESCENCE, exposure_per_band, require_distinct
from tqdist.tiles import Tile, Tiles

MOST_PIXELS = 250_000
BRIGHTEST_SHARE = 0.002
"""Pixels count as stained if they are half as bright as this share of the brightest."""
LEAST_STAIN = 0.15
"""The share of those pixels' light that autofluorescence must leave unexplained."""
TELLING_GLOW = 0.1
"""Bands in which autofluorescence is below this share of its peak cannot tell its amount."""


def build_library(
    stains: Mapping[str, Image],
    unstained: Image | None,
    *,
    exposures: Sequence[float] = (),
    bands_per_cube: Sequence[int] = (),
    dark_counts: float = 0.0,
) -> pd.DataFrame:
    """Return a table with a row per band and a column per dye, whose brightest band is 1.

    Without `exposures`, each image's own are used if all state them. Otherwise all images, and
    the slides to be unmixed, must have been exposed alike.
    """
    images = {**stains, **({AUTOFLUORESCENCE: unstained} if unstained else {})}
    infos = [image.info for image in images.values()]
    table = _bands(infos, exposures, bands_per_cube)
    times = {
        dye: np.asarray(table.get("exposure", image.info.exposures_ms))
        for dye, image in images.items()
    }
    rates = {}
    if unstained:
        rates[AUTOFLUORESCENCE] = _glow(unstained, dark_counts) / times[AUTOFLUORESCENCE]
    for dye, image in stains.items():
        glow = rates[AUTOFLUORESCENCE] * times[dye] if unstained else None
        rates[dye] = _stain(image, dark_counts, glow) / times[dye]
    spectra = np.stack([rates[dye].clip(min=0) for dye in images], axis=1)
    require_distinct("The library", list(images), spectra)
    return pd.concat(
        [table, pd.DataFrame(spectra / spectra.max(axis=0), columns=[*images])], axis=1
    )


def _bands(
    infos: list[ImageInfo], exposures: Sequence[float], cubes: Sequence[int]
) -> pd.DataFrame:
    """Return the columns that describe the bands. They have no exposure if the scans state it."""
    first, count = infos[0], infos[0].shape.c
    for info in infos:
        if info.shape.c != count:
            raise InputError(
                f"{info.name} has {info.shape.c} bands but {first.name} has {count}. "
                "Image all controls with one protocol."
            )
    if cubes and sum(cubes) != count:
        raise InputError(f"The cubes add up to {sum(cubes)} bands, but {first.name} has {count}.")
    table = pd.DataFrame({"band": first.channel_names})
    of_band = np.repeat(range(len(cubes)), cubes) if cubes else None
    if of_band is not None:
        table["cube"] = of_band
    if exposures or any(info.exposures_ms is None for info in infos):
        table["exposure"] = exposure_per_band(exposures or [1], count, of_band, first.name)
    return table


def _glow(image: Image, dark_counts: float) -> Array:
    """Return the mean counts of the brighter pixels: the tissue, without its glass."""
    pixels = _sample(image) - dark_counts
    brightness = pixels.sum(axis=0)
    return np.asarray(pixels[:, brightness >= brightness.mean(dtype=float) * 0.999].mean(axis=1))


def _stain(image: Image, dark_counts: float, glow: Array | None) -> Array:
    """Return the mean counts of the stained pixels, less the autofluorescence under them."""
    pixels = _sample(image) - dark_counts
    # Choosing by what autofluorescence cannot explain passes over red blood cells and the like.
    strength = np.linalg.norm(_apart_from(glow, pixels), axis=0)
    mean = pixels[:, strength >= np.quantile(strength, 1 - BRIGHTEST_SHARE) / 2].mean(axis=1)
    if np.linalg.norm(_apart_from(glow, mean)) <= LEAST_STAIN * np.linalg.norm(mean):
        raise InputError(
            f"{image.info.name} shows no stain above the autofluorescence. "
            "Give a field with brightly stained cells."
        )
    if glow is None:
        return np.asarray(mean)
    # Every dye is dark in some band, and there all the light is autofluorescence.
    telling = glow >= TELLING_GLOW * glow.max()
    return np.asarray(mean - glow * (mean[telling] / glow[telling]).min())


def _apart_from(glow: Array | None, pixels: Array) -> Array:
    if glow is None or not glow.any():
        return pixels
    return np.asarray(pixels - np.multiply.outer(glow, glow @ pixels / (glow @ glow)))


def _sample(image: Image) -> Array:
    """Return (band, pixel) counts from a lattice over an image, without blank or clipped ones."""
    info = image.info
    area_px = sum(prod(field.shape) for field in info.fields) or info.shape.y * info.shape.x
    on_lattice = partial(_on_lattice, ceil(sqrt(area_px / MOST_PIXELS)))
    pixels = np.concatenate([*Tiles(1024).gather(on_lattice, image.channels())], axis=1)
    highest = pixels.max(initial=0)
    if pixels.dtype.kind != "f" and highest >= 255 and (int(highest) + 1).bit_count() == 1:
        pixels = pixels[:, pixels.max(axis=0) < highest]
    if not pixels.size:
        raise InputError(f"{info.name} is blank or saturated. Image it again.")
    return pixels.astype(float)


def _on_lattice(step_px: int, tile: Tile, cube: Array) -> Array:
    pixels = cube[:, -tile.core.y0 % step_px :: step_px, -tile.core.x0 % step_px :: step_px]
    return pixels[:, pixels.any(axis=0) & np.isfinite(pixels).all(axis=0)]
