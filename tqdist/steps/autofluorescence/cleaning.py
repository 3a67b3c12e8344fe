"""Removes the autofluorescent objects and their glow, with the same answer on any tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from tqdist.raster import Array, Raster, Window
from tqdist.steps.autofluorescence import rays
from tqdist.steps.autofluorescence.candidates import Channel
from tqdist.steps.autofluorescence.niblack import Scale, blur, blur_reach_px
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.points import Points
from tqdist.tiles.renumbering import relabel

IDS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Dilation:
    """How glow is followed."""

    sigma_px: float
    glow_px: int
    spares_all_channels: bool
    """Whether rays also stop at other channels' real objects, and where the channels' sum rises."""

    def removed(
        self, tiles: Tiles, bodies: Raster, channels: Sequence[Channel], pixels: Raster
    ) -> Raster:
        """Return the labelled bodies and each channel's glow as a (channel, y, x) mask."""
        surveys = list(tiles.gather(_survey, bodies, *(channel.labels for channel in channels)))
        real = []
        for index, channel in enumerate(channels):
            flags = np.ones(channel.count + 1, bool)
            for survey in surveys:
                flags[survey.touched[index]] = False
            real.append(relabel(tiles, channel.labels, flags))
        seeds = Points(_all_seeds(surveys), bodies.shape)
        per_channel = partial(tiles.map, dtype=np.uint8, planes=len(channels))
        # Kept, because a halo would have every neighbouring tile labelled again.
        terrain = tiles.keep(per_channel(self._terrain, bodies, seeds, *real))
        kernel = partial(self._with_glow, [channel.scale for channel in channels])
        halo_px = rays.ray_reach_px(self.glow_px) + blur_reach_px(self.sigma_px)
        return tiles.keep(per_channel(kernel, terrain, pixels, halo_px=halo_px))

    def _terrain(self, bodies: Array, seeds: Array, *real: Array) -> Array:
        terrain: Array = np.stack(real) * np.uint8(rays.REAL)
        if self.spares_all_channels:
            terrain[:] = terrain.max(axis=0)
        np.copyto(terrain, rays.BODY, where=bodies != 0)
        np.copyto(terrain, rays.SEED, where=seeds != 0)
        return terrain

    def _with_glow(self, scales: Sequence[Scale], terrain: Array, pixels: Array) -> Array:
        if terrain[0].max() < rays.BODY:
            return np.zeros_like(terrain)
        blurred = [blur(*each, self.sigma_px) for each in zip(pixels, scales, strict=True)]
        others = [_total(blurred, scales)] * len(scales) if self.spares_all_channels else blurred
        planes = zip(terrain, blurred, others, strict=True)
        return np.stack([rays.with_glow(*each, self.glow_px) for each in planes]).view(np.uint8)


def cleaned(tiles: Tiles, pixels: Raster, removed: Raster, indices: Sequence[int]) -> Raster:
    """Return every channel, with those at `indices` set to 0 on their planes of `removed`."""
    kernel = partial(_clean, indices)
    return tiles.everywhere.map(kernel, pixels, removed, dtype=pixels.dtype, planes=pixels.shape[0])


class _Survey(NamedTuple):
    """What one tile holds of the bodies."""

    seeds: Array
    """Of those that lie wholly in it."""
    cut_points: Array
    cut_ids: Array
    touched: list[Array]
    """For each channel, the ids of the objects that a body overlaps."""


def _survey(tile: Tile, bodies: Array, *channels: Array) -> _Survey:
    # A skeleton depends on the whole body, however long, so no halo would be enough.
    places = np.flatnonzero(bodies != 0)
    ids = bodies.ravel()[places]
    points = np.column_stack(np.divmod(places, bodies.shape[1])) + np.array(tile.core[::2])
    cut = np.isin(ids, np.concatenate([bodies[0], bodies[-1], bodies[:, 0], bodies[:, -1]]))
    seeds = rays.scattered_seeds(points[~cut], ids[~cut])
    touched = [pd.unique(labels.ravel()[places]) for labels in channels]
    return _Survey(seeds, points[cut].astype(np.int32), ids[cut], touched)


def _all_seeds(surveys: Sequence[_Survey]) -> Array:
    if not surveys:
        return np.empty((0, 2), int)
    seeds, points, ids = (np.concatenate([each[field] for each in surveys]) for field in range(3))
    batches = pd.Series(ids).groupby(ids // IDS_AT_ONCE).indices.values()
    return np.concatenate([seeds, *(rays.scattered_seeds(points[at], ids[at]) for at in batches)])


def _total(blurred: Sequence[Array], scales: Sequence[Scale]) -> Array:
    """Return the channels' mean in the camera's proportions, so a noisy dark one weighs little."""
    weights = np.array([scale.span for scale in scales], np.float32)
    mean = np.empty_like(blurred[0])
    for piece in Window.covering(mean.shape).split(32, mean.shape[1]):  # It stays in the cache.
        planes = [each[piece.slices].astype(np.float32) for each in blurred]
        mean[piece.slices] = sum(map(np.multiply, planes, weights)) / weights.sum()
    return mean


def _clean(indices: Sequence[int], pixels: Array, removed: Array) -> Array:
    clean = pixels.copy()
    for index, mask in zip(indices, removed, strict=False):
        np.copyto(clean[index], pixels.dtype.type(0), where=mask != 0)
    return clean
