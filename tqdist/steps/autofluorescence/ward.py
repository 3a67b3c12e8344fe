"""Ward's tree from the clusters' centres. SciPy's keeps every distance, and is much slower."""

import numpy as np

from tqdist.compiling import compiled_with
from tqdist.raster import Array

_compiled = compiled_with(
    error_model="numpy"
)  # A check for dividing by zero would rule out vectors.


def ward(points: Array) -> Array:
    """Return what `scipy.cluster.hierarchy.ward` does, for two or more (point, axis) points.

    Merges that cost exactly the same may be taken in another order.
    """
    count, tree = len(points), _merges(np.asarray_chkfinite(points, float).T.copy())
    order = np.argsort(tree[:, 2], kind="stable")
    nodes = np.append(np.arange(count), count + np.argsort(order))
    tree[:, :2] = np.sort(nodes[tree[:, :2].astype(int)])
    return tree[order]


@_compiled
def _merges(centres: Array) -> Array:
    """Follow nearest neighbours until two are each other's, merge those, and carry on."""
    count = centres.shape[1]
    sizes, nodes, heights = np.ones(count), np.arange(float(count)), np.zeros(count)
    tree, costs, chain = np.empty((count - 1, 4)), np.empty(count), [0]
    for merge in range(count - 1):
        if not chain:
            chain.append(int(sizes.argmax()))
        while True:
            nearest = _nearest(centres, sizes, chain[-1], costs)
            if len(chain) > 1 and costs[chain[-2]] <= costs[nearest]:
                break
            chain.append(nearest)
        a, b = chain.pop(), chain.pop()
        # Rounding must not put a cluster below its own parts.
        size, height = sizes[a] + sizes[b], max(np.sqrt(2 * costs[b]), heights[a], heights[b])
        for column, value in enumerate((nodes[a], nodes[b], height, size)):
            tree[merge, column] = value
        for axis in centres:
            axis[b] += (axis[a] - axis[b]) * sizes[a] / size
        sizes[a], sizes[b], nodes[b], heights[b] = 0, size, count + merge, height
    return tree


@_compiled
def _nearest(centres: Array, sizes: Array, own: int, costs: Array) -> int:
    """Fill `costs` with how much merging with each cluster adds to the sum of squares."""
    costs[:] = 0
    for axis in range(len(centres)):
        centre = centres[axis, own]
        for other in range(len(costs)):
            costs[other] += (centres[axis, other] - centre) ** 2
    size = sizes[own]
    for other in range(len(costs)):
        share = size * sizes[other] / (size + sizes[other])
        costs[other] = costs[other] * share if sizes[other] else np.inf
    costs[own] = np.inf
    return int(costs.view(np.int64).argmin())  # They sort alike, with no test for NaN.
