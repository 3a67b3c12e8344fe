"""Pairs found objects with true ones, one to one, for precision, recall and F1."""

from collections.abc import Iterable
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from tqdist.errors import InputError
from tqdist.raster import Array

MOST_CANDIDATE_PAIRS = 50_000_000
_PAIRS_PER_SOLVE = 1000


class Score(NamedTuple):
    """How many objects were paired, found and true. A ratio of nothing is NaN."""

    matched: int
    found: int
    true: int

    @classmethod
    def pooled(cls, scores: Iterable["Score"]) -> "Score":
        """Return the score of several images taken as one."""
        return cls(*map(sum, zip(cls(0, 0, 0), *scores, strict=True)))

    @property
    def precision(self) -> float:
        """The share of found objects that are true."""
        return self.matched / self.found if self.found else nan

    @property
    def recall(self) -> float:
        """The share of true objects that were found."""
        return self.matched / self.true if self.true else nan

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return 2 * self.matched / (self.found + self.true) if self.found or self.true else nan


class Matching(NamedTuple):
    """The pairs, as rows of (found, true) in order of the first, and their score."""

    pairs: Array
    score: Score


def match_points(found: ArrayLike, true: ArrayLike, *, within: float) -> Matching:
    """Pair (point, axis) arrays by row number, at most `within` apart in their own unit.

    There are as many pairs as possible and, of all such pairings, the least total distance.
    """
    ours, theirs = (np.asarray(points, float) for points in (found, true))
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        raise InputError("Some points have no position. Remove those rows.")
    pairs = np.empty((0, 2), int)
    if len(ours) and len(theirs):
        trees = KDTree(ours, balanced_tree=False), KDTree(theirs, balanced_tree=False)
        if trees[0].count_neighbors(trees[1], within) > MOST_CANDIDATE_PAIRS:
            raise InputError(
                f"Over {MOST_CANDIDATE_PAIRS:,} pairs of points lie within {within:g} of each "
                "other. Match within a shorter distance."
            )
        near = trees[0].sparse_distance_matrix(trees[1], within, output_type="ndarray")
        pairs = _assign(near["i"], near["j"], near["v"] / (within or 1))
    return Matching(pairs, Score(len(pairs), len(ours), len(theirs)))


def match_labels(found: Array, true: Array, *, iou: float = 0.5) -> Matching:
    """Pair the objects of two label images by id, where intersection over union is above `iou`.

    There are as many pairs as possible and, of all such pairings, the greatest total IoU.
    """
    if found.shape != true.shape:
        raise InputError(f"Label images of shapes {found.shape} and {true.shape} cannot be paired.")
    (our_ids, our_areas), (their_ids, their_areas) = (
        np.unique(labels[labels != 0], return_counts=True) for labels in (found, true)
    )
    both = (found != 0) & (true != 0)
    keys = our_ids.searchsorted(found[both]) * len(their_ids) + their_ids.searchsorted(true[both])
    keys, shared = np.unique(keys, return_counts=True)
    ours, theirs = np.divmod(keys, len(their_ids))
    overlap = shared / (our_areas[ours] + their_areas[theirs] - shared)
    enough = overlap > iou
    ours, theirs = _assign(ours[enough], theirs[enough], 1 - overlap[enough]).T
    pairs = np.column_stack([our_ids[ours].astype(int), their_ids[theirs].astype(int)])
    return Matching(pairs, Score(len(pairs), len(our_ids), len(their_ids)))


def _assign(rows: Array, columns: Array, costs: Array) -> Array:
    """Return the cheapest of the largest one-to-one choices among pairs that cost 0 to 1."""
    if not len(rows):
        return np.empty((0, 2), int)
    offset = rows.max() + 1
    nodes = offset + columns.max() + 1
    graph = coo_array((np.ones(len(rows), bool), (rows, columns + offset)), (nodes, nodes))
    groups = connected_components(graph, directed=False)[1][rows]
    # The solver's time is quadratic, so it gets a few groups of rival pairs at a time.
    order = np.argsort(groups, kind="stable")
    starts = np.unique(groups[order].searchsorted(groups[order][::_PAIRS_PER_SOLVE]))
    batches = np.split(order, starts[1:])
    pairs = np.concatenate([_solve(rows[each], columns[each], costs[each]) for each in batches])
    return pairs[np.argsort(pairs[:, 0])]


def _solve(rows: Array, columns: Array, costs: Array) -> Array:
    row_ids, rows = np.unique(rows, return_inverse=True)
    column_ids, columns = np.unique(columns, return_inverse=True)
    # Each row may stay single, at a price above anything that other pairs could save by it.
    single = np.arange(len(row_ids))
    # Whole weights keep the solver from cycling on rounding errors; it takes 0 for no edge.
    weights = np.rint(np.r_[costs, np.full(len(single), len(single) + 1)] * 2**20) + 1
    where = np.r_[rows, single], np.r_[columns, single + len(column_ids)]
    rows, columns = min_weight_full_bipartite_matching(coo_array((weights, where)).tocsr())
    paired = columns < len(column_ids)
    return np.column_stack([row_ids[rows[paired]], column_ids[columns[paired]]])
