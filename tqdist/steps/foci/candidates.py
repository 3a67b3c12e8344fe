"""The passes over an image that end in its candidates, each with its features."""

from dataclasses import replace
from functools import partial
from math import ceil, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from tqdist.raster import Array, Enlarged, Raster
from tqdist.steps.foci import features
from tqdist.steps.foci.features import Backdrop
from tqdist.steps.foci.field import Summed
from tqdist.steps.foci.filters import HOT_PIXEL_REACH_PX, without_hot_pixels
from tqdist.steps.foci.rings import EDGES, dartboards, rings_reach_px
from tqdist.steps.foci.search import COUNTS, FLOW, INTENSITY, Branch, Search
from tqdist.steps.shared.filters import local_max, local_mean, roughness
from tqdist.steps.shared.samples import tissue_area_px
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.labelling import label
from tqdist.tiles.measuring import measure
from tqdist.tiles.pyramid import Shrunk

BACKDROP_SAMPLES = 1500
FALSE_ALARM = 1e-4
"""The chance that an image of white noise, of any size, is not seen to be blank."""
LEAST_RADIUS_FOR_HOT_PIXELS_PX = 5
"""Under this flow radius, a focus may itself be one pixel wide."""
JPEG_LEVELS = 4
"""Compression leaves blocks up to this many grey levels high, with no noise to judge them by."""
WIDEST_PLATEAU = 10
"""A saturated patch whose radius is more flow radii than this is overexposed tissue."""


class Candidates(NamedTuple):
    """Places that may be foci, in raster order. Lengths are in pixels at full resolution."""

    points: Array
    """(candidate, 2) y and x."""
    branch: Array
    """Which of `BRANCHES` proposed it."""
    plateau_px: Array
    """The radius of a disc as large as its saturated part."""
    features: Array
    radii_px: Array
    """(candidate, sector) distances to its half height."""
    background: Array
    snr: Array
    """Its best contrast in SDs of the pixels' noise; 0 in an image where chance explains all."""
    evidence: Array
    """The same without the light's unevenness, and in exact SDs, to test against chance."""

    def take(self, rows: Array) -> "Candidates":
        """Return some of them."""
        return Candidates(*(each[rows] for each in self))


def find_candidates(
    plane: Summed, tiles: Tiles, search: Search, overcount: float
) -> tuple[Candidates, dict[Branch, float]]:
    """Return the candidates on a (y, x) raster's tissue, and each branch's h.

    `tiles` must have a mask that is no finer than the search's level.
    """
    reliefs, tiles = _reliefs(plane, tiles, search)
    area_px = tissue_area_px(tiles, reliefs.shape)
    if not area_px:
        return _none(search), {}
    usual, tally = _survey(reliefs, tiles, search, area_px)
    usual = usual._replace(least_contrast=JPEG_LEVELS * plane.quantum * plane.is_8_bit)
    depths = search.depths(tally, area_px, overcount)
    plateaus = _plateaus(reliefs, tiles, search, usual.ceiling)
    kernel = partial(_tile_candidates, search, depths, usual, plateaus)
    parts = tiles.gather(kernel, reliefs, halo_px=_halo_px(search))
    found = Candidates(*map(np.concatenate, zip(*parts, strict=True)))
    if found.evidence.max(initial=0) < sqrt(2 * log(area_px / FALSE_ALARM)):
        found = found._replace(snr=np.zeros_like(found.snr))
    return found.take(np.lexsort((found.branch, *found.points.T[::-1]))), depths


def _halo_px(search: Search) -> int:
    return max(search.proposal_reach_px, rings_reach_px(search.radius_px) + 1)


def _reliefs(summed: Summed, tiles: Tiles, search: Search) -> tuple[Raster, Tiles]:
    """Return the reliefs at the search's level, on and near the tissue, and that level's tiles."""
    assert tiles.mask is not None
    plane: Raster = summed
    if (
        search.radius_px * 2**search.level >= LEAST_RADIUS_FOR_HOT_PIXELS_PX
        and max(plane.shape) > 1
    ):
        cooled = partial(without_hot_pixels, quantum=summed.quantum)
        plane = tiles.everywhere.map(cooled, plane, dtype=plane.dtype, halo_px=HOT_PIXEL_REACH_PX)
    binned = Shrunk(plane, search.level) if search.level else plane
    coarse, factor = tiles.mask.coarse, tiles.mask.factor >> search.level
    near = local_max((coarse != 0).view(np.uint8), ceil(_halo_px(search) / factor))
    around = replace(tiles, mask=Enlarged(near, factor, binned.shape))
    reliefs = around.map(
        search.reliefs,
        binned,
        dtype=np.float32,
        halo_px=search.reliefs_reach_px,
        planes=search.planes,
    )
    return around.keep(reliefs), replace(tiles, mask=Enlarged(coarse, factor, binned.shape))


def _survey(reliefs: Raster, tiles: Tiles, search: Search, area_px: int) -> tuple[Backdrop, Array]:
    """Return what is usual for the whole tissue, and the tally of its peaks."""
    spacing_px = max(1, int(sqrt(area_px / BACKDROP_SAMPLES)))
    kernel = partial(_survey_tile, search, spacing_px)
    tally: Array = np.zeros(1, int)
    ceiling, samples = -np.inf, []
    for counts, highest, *sample in tiles.gather(kernel, reliefs, halo_px=_halo_px(search)):
        tally, ceiling = tally + counts, max(ceiling, highest)
        samples.append(sample)
    means, variances = map(np.concatenate, zip(*samples, strict=True))
    if not len(means):  # Tissue so thin that it slips between the samples.
        return _survey(reliefs, tiles, search, area_px // 4)
    noise = sqrt(np.median(variances) or np.sort(variances).mean())
    return Backdrop.of(means, noise, ceiling, search.radius_px), tally


def _survey_tile(
    search: Search, spacing_px: int, tile: Tile, reliefs: Array
) -> tuple[Array, float, Array, Array]:
    owned = tile.owned()
    y, x = -tile.padded.y0 % spacing_px, -tile.padded.x0 % spacing_px
    ys, xs = np.nonzero(owned[y::spacing_px, x::spacing_px])
    ys, xs = y + ys * spacing_px, x + xs * spacing_px
    means, _ = dartboards(reliefs[COUNTS], ys, xs, search.radius_px)
    variances = local_mean(roughness(reliefs[COUNTS]) ** 2, 4)[ys, xs]
    highest = float(reliefs[INTENSITY].max(where=owned, initial=-np.inf))
    return search.tally(reliefs, owned), highest, means, variances


def _plateaus(reliefs: Raster, tiles: Tiles, search: Search, ceiling: float) -> Array:
    """Return the y, x and area of each patch at the image's ceiling, however large."""
    saturated = tiles.map(partial(_is_at, ceiling), reliefs, dtype=bool)
    most_px = pi * (WIDEST_PLATEAU * search.radius_px) ** 2
    most_px = min(most_px, tissue_area_px(tiles, reliefs.shape) / 2)
    labels, _ = label(tiles, saturated, max_area_px=int(most_px))
    return np.asarray(measure(tiles, labels)[["y_px", "x_px", "area_px"]], float)


def _is_at(ceiling: float, reliefs: Array) -> Array:
    return np.asarray(reliefs[INTENSITY] >= ceiling)


def _tile_candidates(
    search: Search,
    depths: dict[Branch, float],
    usual: Backdrop,
    plateaus: Array,
    tile: Tile,
    reliefs: Array,
) -> Candidates:
    """Return the tile's extended maxima, with each plateau in place of those that stand on it."""
    pixels, shifts, branch = search.propose(reliefs, depths)
    apart = reliefs[INTENSITY, *pixels.T] < usual.ceiling
    corner, centres = np.array([tile.padded.y0, tile.padded.x0]), np.rint(plateaus[:, :2])
    here = ((centres >= corner) & (centres < corner + tile.padded.shape)).all(axis=1)
    pixels = np.r_[pixels[apart], centres[here].astype(int) - corner]
    shifts = np.r_[shifts[apart], (plateaus[:, :2] - centres)[here]]
    branch = np.r_[branch[apart], np.zeros(here.sum(), int)]
    plateau_px = np.sqrt(np.r_[np.zeros(apart.sum()), plateaus[here, 2]] / pi) * 2**search.level
    owned = tile.owned()[*pixels.T]
    points = (pixels + corner + shifts + 0.5) * 2**search.level - 0.5
    measured = _measured(reliefs, pixels[owned], search, usual)
    return Candidates(points[owned], branch[owned], plateau_px[owned], *measured)


def _measured(reliefs: Array, pixels: Array, search: Search, usual: Backdrop) -> tuple[Array, ...]:
    ys, xs = pixels.T
    means, sds = dartboards(reliefs[COUNTS], ys, xs, search.radius_px)
    flows, _ = dartboards(reliefs[FLOW], ys, xs, search.radius_px / 2)
    inset_px = np.minimum(pixels, np.array(reliefs.shape[1:]) - 1 - pixels).min(axis=1)
    return (
        features.describe(means, sds, flows, inset_px / search.radius_px, usual),
        features.half_height_radii(means) * search.radius_px * 2**search.level,
        features.background(means),
        *_snrs(reliefs[COUNTS], pixels, means, usual, search.radius_px),
    )


def _snrs(
    counts: Array, pixels: Array, means: Array, usual: Backdrop, radius_px: float
) -> tuple[Array, Array]:
    """Return each point's `snr` and `evidence`, by the noise there; 0 unless it is a bump."""
    nearby = np.sqrt(local_mean(roughness(counts) ** 2, int(3 * radius_px)))[*pixels.T, None]
    gains = features.noise_gains(radius_px)
    noises = np.maximum(usual.noises, nearby * gains)
    # At the image's edge, mirrored pixels are no new evidence, and a slope becomes a ridge.
    insets = np.minimum(pixels, np.array(counts.shape) - 1 - pixels) / radius_px
    mirrored = insets.min(axis=1)[:, None] < EDGES[-features.BANDS :]
    clear = features.clearances(means)
    contrasts = np.where(mirrored, clear, features.bands(means) * (clear > 0))
    contrasts = contrasts * (contrasts.max(axis=1, keepdims=True) > usual.least_contrast)
    noises = noises * np.sqrt(1 + (insets < 1)).prod(axis=1, keepdims=True)
    exact = (noises / gains)[:, :-1] * features.bump_gains(radius_px)
    bumps = np.minimum(contrasts[:, :-1], features.bumps(means))
    # Where the widest ring is mirrored it cannot tell the unevenness, which wide bands feel most.
    bumps[mirrored[:, -1], features.BANDS // 2 :] = 0
    return (contrasts / noises).max(axis=1), (bumps / exact).max(axis=1)


def _none(search: Search) -> Candidates:
    usual = Backdrop(np.ones(features.BANDS), np.ones(features.BANDS), 0, 0)
    pixels, nothing = np.empty((0, 2), int), np.empty(0, int)
    measured = _measured(np.zeros((search.planes, 1, 1), np.float32), pixels, search, usual)
    return Candidates(pixels.astype(float), nothing, nothing, *measured)
