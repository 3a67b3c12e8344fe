"""The two automatic thresholds of the paper. Each takes counts by grey level; spots lie above."""

import numpy as np

from tqdist.raster import Array

MOST_SMOOTHINGS = 10_000


def intermodes(counts: Array) -> int:
    """Return the level midway between a histogram's two modes (Prewitt and Mendelsohn, 1966).

    The histogram is smoothed until it has two. If it never does, nothing lies above the result.
    """
    level = counts.astype(float)
    for _ in range(MOST_SMOOTHINGS):
        modes = np.flatnonzero((level[1:-1] > level[:-2]) & (level[1:-1] > level[2:])) + 1
        if len(modes) == 2:
            return int(modes.sum() // 2)
        level = np.convolve(level, np.full(3, 1 / 3), mode="same")
    return len(counts) - 1


def renyi_entropy(counts: Array) -> int:
    """Return the blend of the levels that maximise three Rényi entropies (Sahoo et al., 1997)."""
    if np.count_nonzero(counts) < 2:
        return len(counts) - 1
    shares = counts / counts.sum()
    levels = np.sort([_most_entropic(shares, order) for order in (0.5, 1, 2)])
    low_pair, high_pair = np.diff(levels) <= 5
    betas = (1, 2, 1) if low_pair == high_pair else (0, 1, 3) if low_pair else (3, 1, 0)
    below = shares.cumsum()[levels]
    weights = (below[2] - below[0]) / 4 * np.array(betas) + (below[0], 0, 1 - below[2])
    return int(levels @ weights + 1e-9)


def _most_entropic(shares: Array, order: float) -> int:
    def entropy(part: Array) -> float:
        p = part[part > 0] / part.sum()
        return float(-p @ np.log(p) if order == 1 else np.log((p**order).sum()) / (1 - order))

    levels = np.flatnonzero(shares)[:-1]
    return int(max(levels, key=lambda t: entropy(shares[: t + 1]) + entropy(shares[t + 1 :])))
