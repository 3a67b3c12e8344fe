"""Double positivity: which detections of different markers are one cell.

A set of markers is a whole number with one bit for each.
"""

import numba
import numpy as np
from scipy.spatial import KDTree

from tqdist.errors import InputError
from tqdist.raster import Array

MOST_MARKERS = 63
MOST_PAIRS = 100_000_000
_ROUNDING_UM = 1e-9


def near_pairs(points_um: Array, markers: Array, reach_um: Array) -> Array:
    """Return the (pair, 2) detections closer than their (marker, marker) reach, nearest first."""
    pairs, lengths = [np.empty((0, 2), np.int64)], [np.empty(0)]
    for reach in np.unique(reach_um[reach_um > 0]):
        rows = np.flatnonzero((reach_um == reach).any(axis=1)[markers])
        near = rows[_pairs_within(points_um[rows], reach)]
        near = near[reach_um[*markers[near.T]] == reach]
        length = np.hypot(*(points_um[near[:, 0]] - points_um[near[:, 1]]).T)
        closer = length < reach - _ROUNDING_UM
        pairs.append(near[closer])
        lengths.append(length[closer])
    found = np.concatenate(pairs)
    # Rounding keeps ties in the order of the detections, whatever the last bits of a position.
    return found[np.lexsort((*found.T[::-1], np.concatenate(lengths).round(4)))]


def join(pairs: Array, markers: Array) -> tuple[Array, Array]:
    """Return each detection's cell and each cell's markers. No cell has a marker twice.

    Pairs are taken nearest first. Seeking the most pairs instead would part two detections that
    coincide, to give each a partner at the edge of its reach.
    """
    sets = 1 << markers.astype(np.int64)
    roots = _join(pairs, sets)
    is_root = roots == np.arange(len(roots))
    return (is_root.cumsum() - 1)[roots], sets[is_root]


def markers_nearby(pairs: Array, markers: Array) -> Array:
    """Return each detection's marker with all others in reach: the paper's rule, not one to one."""
    own = 1 << markers.astype(np.int64)
    sets = own.copy()
    np.bitwise_or.at(sets, pairs.ravel(), own[pairs[:, ::-1]].ravel())
    return np.asarray(sets)


def _pairs_within(points_um: Array, reach_um: float) -> Array:
    tree = KDTree(points_um, balanced_tree=False)
    sample = points_um[:: max(1, len(points_um) // 10_000)]
    each = tree.query_ball_point(sample, reach_um, return_length=True).sum() / max(len(sample), 1)
    if (each - 1) * len(points_um) / 2 > MOST_PAIRS:
        raise InputError(
            f"Over {MOST_PAIRS:,} pairs of detections lie within {reach_um:g} µm of each other. "
            "Check the pixel size, or join cells within a shorter distance."
        )
    return np.asarray(tree.query_pairs(reach_um, output_type="ndarray"))


@numba.njit(nogil=True, cache=True)
def _join(pairs: Array, sets: Array) -> Array:
    """Return the first detection of each one's cell, and leave the cell's markers there."""
    roots = np.arange(len(sets))
    for one, other in pairs:
        while roots[one] != one:
            one = roots[one]
        while roots[other] != other:
            other = roots[other]
        if not sets[one] & sets[other]:
            first, second = min(one, other), max(one, other)
            roots[second] = first
            sets[first] |= sets[second]
    for index in range(len(roots)):
        roots[index] = roots[roots[index]]
    return roots
