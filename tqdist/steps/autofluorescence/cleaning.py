"""Removes the autofluorescent objects and their glow, with the same answer on any tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from tqdist.raster import Array, Raster
from tqdist.steps.autofluorescence import rays
from tqdist.steps.autofluorescence.candidates import Channel
from tqdist.steps.autofluorescence.niblack import Scale, blur, blur_reach_px
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.points import Points
from tqdist.tiles.renumbering import relabel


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
            for _, _, touched in surveys:
                flags[touched[index]] = False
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
        also = [_total(blurred, scales)] if self.spares_all_channels else []
        planes = zip(terrain, (np.stack([own, *also]) for own in blurred), strict=True)
        return np.stack([rays.with_glow(*each, self.glow_px) for each in planes])


def cleaned(tiles: Tiles, pixels: Raster, removed: Raster, indices: Sequence[int]) -> Raster:
    """Return every channel, with those at `indices` set to 0 on their planes of `removed`."""
    kernel = partial(_clean, indices)
    return tiles.everywhere.map(kernel, pixels, removed, dtype=pixels.dtype, planes=pixels.shape[0])


_Survey = tuple[Array, list[tuple[int, Array]], list[Array]]


def _survey(tile: Tile, bodies: Array, *channels: Array) -> _Survey:
    """Return the seeds of a tile's whole bodies, the pixels of the cut ones, and what they lie in.

    A skeleton depends on the whole body, however long, so no halo would be enough.
    """
    corner = (tile.core.y0, tile.core.x0)
    whole = bodies != 0
    y, x = np.nonzero(whole)
    ids = bodies[y, x]
    cut = np.isin(ids, np.concatenate([bodies[0], bodies[-1], bodies[:, 0], bodies[:, -1]]))
    whole[y[cut], x[cut]] = False
    points = (np.column_stack([y, x])[cut] + corner).astype(np.int32)
    parts = [
        (label, points[at]) for label, at in pd.Series(ids[cut]).groupby(ids[cut]).indices.items()
    ]
    return rays.seeds(whole) + corner, parts, [pd.unique(labels[y, x]) for labels in channels]


def _all_seeds(surveys: Sequence[_Survey]) -> Array:
    found = [np.empty((0, 2), int), *(seeds for seeds, _, _ in surveys)]
    cut: dict[int, list[Array]] = {}
    for label, points in (part for _, parts, _ in surveys for part in parts):
        cut.setdefault(label, []).append(points)
    for points in map(np.concatenate, cut.values()):
        corner = points.min(axis=0)
        body = np.zeros(np.ptp(points, axis=0) + 1, bool)
        body[*(points - corner).T] = True
        found.append(rays.seeds(body) + corner)
    return np.concatenate(found)


def _total(blurred: Sequence[Array], scales: Sequence[Scale]) -> Array:
    """Return the channels' mean in the camera's proportions, so a noisy dark one weighs little."""
    weights = np.array([scale.span for scale in scales], np.float32)
    total = sum(map(np.multiply, [each.astype(np.float32) for each in blurred], weights))
    return np.asarray(total / weights.sum(), np.int32)


def _clean(indices: Sequence[int], pixels: Array, removed: Array) -> Array:
    clean = pixels.copy()
    for index, mask in zip(indices, removed, strict=False):
        clean[index, mask != 0] = 0
    return clean
