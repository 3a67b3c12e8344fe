"""Double positivity: which detections of different markers are one cell.

A set of markers is a whole number with one bit for each.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tqdist.compiling import compiled
from tqdist.errors import InputError
from tqdist.raster import Array

MOST_MARKERS = 63
MOST_PAIRS = 100_000_000
_ROUNDING_UM = 1e-9


class Detections(NamedTuple):
    """The detections of all markers, and how close two must be to be one cell."""

    points_um: Array
    markers: Array
    """Each one's marker, counted from 0."""
    is_macrophage: Array
    within_um: float
    macrophage_within_um: float
    """Applies between two detections of macrophages."""


def join(found: Detections) -> tuple[Array, Array]:
    """Return each detection's cell and each cell's markers. No cell has a marker twice.

    Pairs are taken nearest first. Seeking the most pairs instead would part two detections that
    coincide, to give each a partner at the edge of its reach. A cell's detections of one kind are
    all in reach of each other, or a B cell would link the CD3 and CD8 on its two sides.
    """
    sets = 1 << found.markers.astype(np.int64)
    reach_um = np.array([found.within_um, found.macrophage_within_um]) - _ROUNDING_UM
    kinds = found.is_macrophage.astype(np.uint8)
    roots = _join(_near_pairs(found), sets, np.ascontiguousarray(found.points_um), kinds, reach_um)
    is_root = roots == np.arange(len(roots))
    return (is_root.cumsum() - 1)[roots], sets[is_root]


def markers_nearby(found: Detections) -> Array:
    """Return each detection's marker with all others in reach: the paper's rule, not one to one."""
    own, pairs = 1 << found.markers.astype(np.int64), _near_pairs(found)
    sets = own.copy()
    np.bitwise_or.at(sets, pairs.ravel(), own[pairs[:, ::-1]].ravel())
    return np.asarray(sets)


def _near_pairs(found: Detections) -> Array:
    """Return the (pair, 2) detections of different markers that are in reach, nearest first.

    A macrophage's pairs with other kinds come last, so that they take no partner from either.
    """
    large = np.flatnonzero(found.is_macrophage)
    close = _pairs_within(found.points_um, found.within_um)
    wide = large[_pairs_within(found.points_um[large], found.macrophage_within_um)]
    pairs = np.concatenate([close[~found.is_macrophage[close].all(axis=1)], wide])
    pairs = pairs[np.not_equal(*found.markers[pairs.T])]
    length_um = np.hypot(*np.subtract(*found.points_um[pairs.T]).T)
    is_mixed = np.not_equal(*found.is_macrophage[pairs.T])
    # Rounding keeps ties in the order of the detections, whatever the last bits of a position.
    return np.asarray(pairs[np.lexsort((*pairs.T[::-1], length_um.round(4), is_mixed))])


def _pairs_within(points_um: Array, reach_um: float) -> Array:
    tree = KDTree(points_um, balanced_tree=False)
    sample = points_um[:: max(1, len(points_um) // 10_000)]
    each = tree.query_ball_point(sample, reach_um, return_length=True).sum() / max(len(sample), 1)
    if (each - 1) * len(points_um) / 2 > MOST_PAIRS:
        raise InputError(
            f"Over {MOST_PAIRS:,} pairs of detections lie within {reach_um:g} µm of each other. "
            "Check the pixel size, or join cells within a shorter distance."
        )
    return np.asarray(tree.query_pairs(reach_um - _ROUNDING_UM, output_type="ndarray"))


@compiled
def _join(pairs: Array, sets: Array, points_um: Array, kinds: Array, reach_um: Array) -> Array:
    """Return the first detection of each one's cell, and leave the cell's markers there."""
    roots, following = np.arange(len(sets)), np.full(len(sets), -1)
    for one, other in pairs:
        first, second = min(roots[one], roots[other]), max(roots[one], roots[other])
        if sets[first] & sets[second]:
            continue
        ours, theirs = _members(first, following), _members(second, following)
        if _are_in_reach(ours, theirs, points_um, kinds, reach_um):
            sets[first] |= sets[second]
            following[ours[-1]] = second
            for each in theirs:
                roots[each] = first
    return roots


@compiled
def _members(first: int, following: Array) -> list[int]:
    members = [first]
    while following[members[-1]] >= 0:
        members.append(following[members[-1]])
    return members


@compiled
def _are_in_reach(
    ours: list[int], theirs: list[int], points_um: Array, kinds: Array, reach_um: Array
) -> bool:
    for a in ours:
        for b in theirs:
            apart_um = np.hypot(
                points_um[a, 0] - points_um[b, 0], points_um[a, 1] - points_um[b, 1]
            )
            if kinds[a] == kinds[b] and apart_um > reach_um[kinds[a]]:
                return False
    return True
