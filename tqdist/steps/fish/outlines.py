"""Kernels that outline nuclear profiles, and part those that overlap."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_opening
from scipy.spatial import KDTree

from tqdist.raster import Array
from tqdist.steps.shared.distances import depth_px
from tqdist.steps.shared.filters import as_counts, blur, blur_reach_px, local_max

FAINTEST = 0.25
"""The dimmest pixel that is nuclear, as a share of the way from background to typical stain."""
SURELY_NUCLEAR = 0.6
EDGE_LEVEL = 0.42
"""Where an outline lies between the background and the stain next to it."""
WAIST = 0.03
"""How much narrower than the smaller of two profiles their waist is, as a share of its radius."""
DEPTH_BLUR_PX = 1.0
STRETCH = 3
"""How many inscribed radii a profile may extend from its centre."""


class Stain(NamedTuple):
    """The nuclear channel's levels, in counts, and the size of its usual profile."""

    background: float
    nuclear: float
    radius_px: float

    @property
    def blur_px(self) -> float:
        """The scale below which the stain is noise."""
        return max(0.8, self.radius_px / 25)

    @property
    def rim_px(self) -> int:
        """How far inside an outline the stain has reached its own level."""
        return max(2, round(self.radius_px / 7))

    @property
    def largest_px(self) -> int:
        """The radius of the largest profile that can be told from a clump."""
        return ceil(2.5 * self.radius_px)

    def at(self, share: float) -> float:
        """Return the counts at some share of the way from the background to the usual stain."""
        return self.background + share * (self.nuclear - self.background)

    def share_at(self, counts: Array) -> Array:
        """Return the inverse of `at`."""
        return (counts - self.background) / (self.nuclear - self.background)


def level_reach_px(stain: Stain) -> int:
    """Return how far `level` looks from a pixel."""
    return blur_reach_px(2 * stain.blur_px) + 2 * stain.largest_px


def level(plane: Array, stain: Stain) -> Array:
    """Return a plane less whatever is too broad to be a clump of nuclei, such as glare."""
    counts = as_counts(plane)
    background = grey_opening(blur(counts, 2 * stain.blur_px), size=2 * stain.largest_px + 1)
    return np.asarray(counts - background)


def outline_reach_px(stain: Stain) -> int:
    """Return how far `outline` looks from a pixel."""
    return blur_reach_px(stain.blur_px) + stain.rim_px


def outline(plane: Array, stain: Stain) -> Array:
    """Return which pixels are nuclear.

    Each outline is drawn at half its own nucleus's height. One threshold for all would shrink the
    dim nuclei and swell the bright ones.
    """
    smooth = blur(as_counts(plane), stain.blur_px)
    edge = stain.background + EDGE_LEVEL * (local_max(smooth, stain.rim_px) - stain.background)
    return np.asarray(smooth > edge.clip(stain.at(FAINTEST), stain.at(SURELY_NUCLEAR)))


def centres_reach_px(stain: Stain) -> int:
    """Return how far `centres` looks from a pixel."""
    return 3 * stain.largest_px + blur_reach_px(DEPTH_BLUR_PX) + 2


def centres(blobs: Array, stain: Stain) -> Array:
    """Return an image that holds each profile's inscribed radius at its centre, and 0 elsewhere.

    A centre is a peak of the depth with a waist between it and every higher peak nearby.
    """
    depth = blur(depth_px(blobs != 0, stain.largest_px), DEPTH_BLUR_PX)
    summit = (depth == local_max(depth, 1)) & (blobs != 0)
    # A clump deeper than any nucleus is one plateau. It gets no centre, and is left out.
    y, x = np.nonzero(summit & (depth > stain.radius_px / 8) & (depth < stain.largest_px - 0.5))
    points, radii = np.column_stack([y, x]), depth[y, x]
    pairs = KDTree(points).query_pairs(2 * stain.largest_px, output_type="ndarray")
    high, low = np.where(radii[pairs[:, 0]] >= radii[pairs[:, 1]], pairs.T, pairs.T[::-1])
    near = np.hypot(*(points[high] - points[low]).T) < radii[high] + radii[low]
    high, low = high[near], low[near]
    steps = (points[high] - points[low])[..., None] * np.linspace(0, 1, 17)
    waist = depth[*(points[low][..., None] + np.rint(steps).astype(int)).swapaxes(0, 1)].min(axis=1)
    found = np.zeros(blobs.shape, np.float32)
    found[y, x] = radii
    found[*points[low[waist > radii[low] - np.maximum(WAIST * radii[low], 0.4)]].T] = 0
    return found


def share_out_reach_px(stain: Stain) -> int:
    """Return how far `share_out` looks from a pixel."""
    return STRETCH * stain.largest_px


def share_out(blobs: Array, radii: Array) -> tuple[Array, Array]:
    """Give each pixel to a centre in its blob; return their numbers from 1, and their (y, x).

    The borders are those of a power diagram, which for two discs is their common chord.
    """
    owners, least = np.zeros(blobs.shape, np.int32), np.full(blobs.shape, np.inf, np.float32)
    points = np.argwhere(radii)
    for number, (y, x) in enumerate(points.tolist(), 1):
        radius = float(radii[y, x])
        reach = int(STRETCH * radius)
        near = np.s_[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
        height, width = blobs[near].shape
        dy, dx = np.arange(height) + near[0].start - y, np.arange(width) + near[1].start - x
        power = np.add.outer(dy**2 - radius**2, dx**2, dtype=np.float32)
        won = (power < least[near]) & (blobs[near] == blobs[y, x])
        least[near][won], owners[near][won] = power[won], number
    return owners, points


def whole_areas(areas: Array, owners: Array, chords: Array) -> Array:
    """Return the areas of discs from what is left of them, once cut along some chords.

    `owners` holds the index in `areas` of the disc that each chord cuts.
    """
    whole = areas.astype(float)
    for _ in range(8):
        radius = np.sqrt(whole[owners] / np.pi)
        angle = 2 * np.arcsin((chords / (2 * radius)).clip(max=0.95))
        whole = areas + np.bincount(owners, radius**2 * (angle - np.sin(angle)) / 2, len(areas))
    return whole
