"""Removes the autofluorescent objects and their glow, with the same answer on any tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from tqdist.compiling import compiled_with
from tqdist.raster import Array, Raster
from tqdist.steps.autofluorescence import rays
from tqdist.steps.autofluorescence.candidates import Channel
from tqdist.steps.autofluorescence.levels import Scale, blur, blur_reach_px
from tqdist.tiles import Tile, Tiles
from tqdist.tiles.points import Points
from tqdist.tiles.renumbering import relabel
from tqdist.tiles.runs import extents, find_pieces, pixels_by_piece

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
        """Return the labelled bodies with their glow: each channel has a bit, from the lowest."""
        surveys = list(tiles.gather(_survey, bodies, *(channel.labels for channel in channels)))
        count = max((survey.highest_id for survey in surveys), default=0)
        layers = [relabel(tiles, bodies, np.full(count + 1, rays.BODY, np.uint8))]
        for index, channel in enumerate(channels):
            kinds = np.full(channel.count + 1, rays.REAL, np.uint8)
            for survey in surveys:
                kinds[survey.touched[index]] = rays.FREE
            layers.append(relabel(tiles, channel.labels, kinds))
        seeds = Points(_all_seeds(surveys), bodies.shape)
        planes = 1 if self.spares_all_channels else len(channels)
        terrain = tiles.map(self._terrain, seeds, *layers, dtype=np.uint8, planes=planes)
        kernel = partial(self._with_glow, [channel.scale for channel in channels])
        halo_px = rays.ray_reach_px(self.glow_px) + blur_reach_px(self.sigma_px)
        bits = rays.bits_for(len(channels))
        return tiles.keep(tiles.map(kernel, terrain, pixels, dtype=bits, halo_px=halo_px))

    def _terrain(self, seeds: Array, bodies: Array, *real: Array) -> Array:
        """Return one plane for each channel, or one for them all."""
        cells = reduce(np.maximum, real)[None] if self.spares_all_channels else np.stack(real)
        return np.asarray(np.maximum(cells, bodies + seeds))  # Each seed is 1, and lies on a body.

    def _with_glow(self, scales: Sequence[Scale], terrain: Array, pixels: Array) -> Array:
        marks = np.zeros(pixels.shape[1:], rays.bits_for(len(pixels)))
        if terrain[0].max() < rays.BODY:
            return marks
        blurred = tuple(map(partial(blur, sigma_px=self.sigma_px), pixels, scales))
        if self.spares_all_channels:
            rays.mark_glow(marks, terrain[0], blurred, _mean(blurred, scales), self.glow_px)
            return marks
        for ground, own in zip(terrain[::-1], blurred[::-1], strict=True):
            marks <<= 1  # Each is marked in the lowest bit, so the first channel comes last.
            rays.mark_glow(marks, ground, (own,), own, self.glow_px)
        return marks


def cleaned(tiles: Tiles, pixels: Raster, removed: Raster, indices: Sequence[int]) -> Raster:
    """Return every channel, with those at `indices` set to 0 where `removed` has their bits."""
    kernel = partial(_clean, indices)
    return tiles.everywhere.map(kernel, pixels, removed, dtype=pixels.dtype, planes=pixels.shape[0])


class _Survey(NamedTuple):
    """What one tile holds of the bodies."""

    seeds: Array
    """Of those that lie wholly in it."""
    cut_runs: Array
    cut_ids: Array
    highest_id: int
    touched: list[Array]
    """For each channel, the ids of the objects that a body overlaps."""


def _survey(tile: Tile, bodies: Array, *channels: Array) -> _Survey:
    # A skeleton depends on the whole body, however long, so no halo would be enough.
    runs, pieces, ids = find_pieces(bodies)
    found, (top, _, left, _) = extents(runs, pieces), tile.core
    under = (pixels_by_piece(runs, pieces, found.area, labels) for labels in channels)
    touched = [pd.unique(each[np.diff(each, prepend=0) != 0]) for each in under]
    cut, runs = found.at_edge(bodies.shape)[pieces], runs + np.array([top, left, left], "i4")
    seeds = rays.scattered_seeds(runs[~cut], pieces[~cut])
    return _Survey(seeds, runs[cut], ids[pieces[cut]], int(ids.max(initial=0)), touched)


def _all_seeds(surveys: Sequence[_Survey]) -> Array:
    if not surveys:
        return np.empty((0, 2), int)
    seeds, runs, ids = (np.concatenate([each[field] for each in surveys]) for field in range(3))
    order = np.argsort(runs[:, 0], kind="stable")
    runs, ids = runs[order], ids[order]
    batches = pd.Series(ids).groupby(ids // IDS_AT_ONCE).indices.values()
    return np.concatenate([seeds, *(rays.scattered_seeds(runs[at], ids[at]) for at in batches)])


def _mean(blurred: tuple[Array, ...], scales: Sequence[Scale]) -> Array:
    """Return the channels' mean in the camera's proportions, so a noisy dark one weighs little."""
    weights = np.array([scale.span for scale in scales], np.float32)
    return _weighted_mean(blurred, weights, weights.sum())


@compiled_with(error_model="numpy")
def _weighted_mean(planes: tuple[Array, ...], weights: Array, total_weight: np.float32) -> Array:
    mean, row = np.empty_like(planes[0]), np.empty(planes[0].shape[1], np.float32)
    for y in range(len(mean)):
        row[:] = 0
        for index, plane in enumerate(planes):
            for x in range(len(row)):
                row[x] += np.float32(plane[y, x]) * weights[index]
        for x in range(len(row)):
            mean[y, x] = row[x] / total_weight
    return mean


def _clean(indices: Sequence[int], pixels: Array, removed: Array) -> Array:
    clean = pixels.copy()
    for bit, index in enumerate(indices):
        np.copyto(clean[index], pixels.dtype.type(0), where=(removed & (1 << bit)) != 0)
    return clean
