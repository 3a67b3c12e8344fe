"""What the classifier is told about a candidate. The paper's list is lost, so this one is ours.

Nothing here changes with rotation or with the camera's gain, and all lengths are in flow radii.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from tqdist.raster import Array
from tqdist.steps.foci.rings import EDGES, MIDDLES, SECTORS, impulse_responses

GROUPS = {"contrast": 30, "shape": 24, "flow": 4, "exposure": 7}
"""How many features each group has, in order. A model may leave a group out."""
FEATURE_COUNT = sum(GROUPS.values())
BANDS = len(MIDDLES) - 2

_AREAS = np.diff(EDGES**2)
_BACKGROUND_RING = 7
_DOME_ALLOWANCE = 1.25
"""A bell of light is more curved at its top than the parabola that its widest band gives."""
_ANGLES = np.arange(SECTORS) * 2 * np.pi / SECTORS


class Backdrop(NamedTuple):
    """What is usual for the tissue of one image, in counts."""

    spreads: Array
    """The robust SD of each of `bands`."""
    noises: Array
    """What the pixels' noise alone would make of those."""
    level: float
    ceiling: float
    least_contrast: float = 0
    """A bump no higher than this may be made by compression."""

    @classmethod
    def of(cls, means: Array, noise: float, ceiling: float, radius_px: float) -> "Backdrop":
        """Estimate it from dartboards spread evenly over the tissue, and the SD of a pixel."""
        level, contrasts = float(np.median(_discs(means)[:, 3])), bands(means)
        spreads = 1.4826 * np.median(abs(contrasts - np.median(contrasts, axis=0)), axis=0)
        noises = noise * noise_gains(radius_px)
        least = max(3e-4 * (ceiling - level), 1e-6 * abs(ceiling), 1e-30)
        return cls(np.maximum(spreads, noises).clip(min=least), noises + least, level, ceiling)


def bands(means: Array) -> Array:
    """Return how far each disc stands above the next ring but one, as (point, band)."""
    return np.asarray(_discs(means)[:, :BANDS] - means.mean(axis=2)[:, 2:])


def noise_gains(radius_px: float) -> Array:
    """Return the SD of each of `bands` in white noise of SD 1, if all its pixels weighed alike."""
    inner, outer = (np.pi * radius_px**2 * each for each in (EDGES[1:-2] ** 2, _AREAS[2:]))
    return np.asarray(np.sqrt(1 / np.maximum(inner, 1) + 1 / outer))


def bumps(means: Array) -> Array:
    """Return all but the widest of `bands`, less what a dome of uneven light would add."""
    squares = (EDGES[:-1] ** 2 + EDGES[1:] ** 2) / 2
    (dome,), contrasts = bands(squares[None, :, None]), bands(means)
    return np.asarray(
        contrasts[:, :-1] - _DOME_ALLOWANCE * contrasts[:, -1:] * dome[:-1] / dome[-1]
    )


@cache
def bump_gains(radius_px: float) -> Array:
    """Return the exact SD of each of `bumps` in white noise of SD 1."""
    return np.asarray(np.linalg.norm(bumps(impulse_responses(radius_px)), axis=0))


def clearances(means: Array) -> Array:
    """Return, for each of `bands`, how far the disc and its middle top the ring on every axis."""
    discs = _discs(means)
    lowest = np.minimum(discs[:, :BANDS], discs[:, 1:2])
    return np.asarray(lowest - _opposites(means)[:, 2:].max(axis=2))


def background(means: Array) -> Array:
    """Return the level around each point. A slope cancels, and a neighbour is outvoted."""
    return np.asarray(np.median(_opposites(means)[:, _BACKGROUND_RING], axis=1))


def describe(means: Array, sds: Array, flows: Array, inset: Array, usual: Backdrop) -> Array:
    """Return (point, feature) from the dartboards of the image, and of the flow at half the size.

    `inset` is the distance to the image's edge.
    """
    base, unit = background(means)[:, None], usual.spreads[3]
    heights = _discs(means)[:, [1, 3, 4]] - base
    columns = [
        *_contrast(means, usual.spreads),
        np.arcsinh(heights[:, :2] / unit),
        *_shape(means - base[..., None], sds, abs(heights[:, :2]).max(axis=1) + 2 * unit, unit),
        inset.clip(max=1.5)[:, None],
        flows.mean(axis=2)[:, 0:8:2],
        np.arcsinh((base - usual.level) / (5 * unit)),
        np.arcsinh(3 * heights / np.maximum(base, unit)),
        np.sqrt((heights / np.maximum(usual.ceiling - base, unit)).clip(0, 1)),
    ]
    return np.hstack(columns).astype(np.float32)


def half_height_radii(means: Array) -> Array:
    """Return, for each sector, how far out a point's light has fallen by half, in flow radii."""
    excess = means - background(means)[:, None, None]
    top = _discs(excess)[:, :2].max(axis=1)[:, None, None]
    share = np.minimum.accumulate(excess / np.maximum(top, 1e-30), axis=1)
    # Each step between two rings counts by how much of it is still above a half.
    falls = np.maximum(share[:, :-1] - share[:, 1:], 1e-9)
    steps = ((share[:, :-1] - 0.5) / falls).clip(0, 1) * np.diff(MIDDLES)[:, None]
    radii = MIDDLES[0] + steps.sum(axis=1)
    usual = np.median(radii, axis=1, keepdims=True)
    radii = radii.clip(usual / 1.5, usual * 1.5)
    return np.asarray((2 * radii + np.roll(radii, 1, axis=1) + np.roll(radii, -1, axis=1)) / 4)


def _contrast(means: Array, spreads: Array) -> list[Array]:
    """Return each disc's height over its ring's mean, highest ridge, median and highest sector."""
    discs, rings, across = _discs(means)[:, :BANDS], means[:, 2:], _opposites(means)[:, 2:]
    levels = (rings.mean(axis=2), across.max(axis=2), np.median(across, axis=2), rings.max(axis=2))
    mean, ridge, median, highest = (np.arcsinh((discs - each) / spreads) for each in levels)
    return [mean, ridge, median, highest[:, ::2]]


def _shape(excess: Array, sds: Array, height: Array, unit: float) -> list[Array]:
    """Return the radial profile, lopsidedness, elongation and graininess, and the clutter."""
    profile = excess / height[:, None, None]
    harmonics = [
        np.hypot(
            *((profile[:, 1:8:2] * wave(n * _ANGLES)).sum(axis=2) for wave in (np.cos, np.sin))
        )
        for n in (1, 2)
    ]
    grain = np.median(np.c_[sds[:, _BACKGROUND_RING], sds[:, _BACKGROUND_RING + 1]], axis=1)
    clutter = np.median(abs(_opposites(excess)[:, _BACKGROUND_RING]), axis=1)
    return [
        np.arcsinh(2 * np.delete(profile.mean(axis=2), _BACKGROUND_RING, axis=1)),
        *(np.arcsinh(each * 8 / SECTORS) for each in harmonics),
        np.log(sds.mean(axis=2)[:, 2:9:2] / height[:, None] + 0.02),
        np.log(np.column_stack([grain / unit + 0.01, clutter / unit + 0.1])),
    ]


def _discs(means: Array) -> Array:
    """Return the mean within each ring's outer edge."""
    return np.asarray(np.cumsum(means.mean(axis=2) * _AREAS, axis=1) / np.cumsum(_AREAS))


def _opposites(means: Array) -> Array:
    return np.asarray((means[..., : SECTORS // 2] + means[..., SECTORS // 2 :]) / 2)
