"""Gaussian mixtures that need no seed: each starts from a cut of Ward's tree."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.special import logsumexp, softmax

from tqdist.raster import Array

# Every component is given a few imaginary members of this spread, or a small one would collapse
# onto its own. scikit-learn's `reg_covar` would widen the large and truly narrow ones just as much.
PRIOR_MEMBERS, PRIOR_SPREAD = 4, 0.15
MOST_ROUNDS, TOLERANCE = 60, 1e-3
LEAST_MEMBERS = 1e-3
ROWS_AT_ONCE = 2**12


@dataclass(frozen=True)
class Mixture:
    """Components with full covariances."""

    sizes: Array
    means: Array
    covariances: Array

    @classmethod
    def of(cls, points: Array, members: Array) -> "Mixture":
        """Return the components that (component, point) weights describe, without empty ones."""
        members = members[members.sum(axis=1) > LEAST_MEMBERS]
        sizes = members.sum(axis=1)
        means = members @ points / sizes[:, None]
        offsets = points - means[:, None]
        scatter = (offsets * members[..., None]).mT @ offsets
        prior = PRIOR_MEMBERS * PRIOR_SPREAD**2 * np.eye(points.shape[1])
        return cls(sizes, means, (scatter + prior) / (sizes + PRIOR_MEMBERS)[:, None, None])

    def log_densities(self, points: Array) -> Array:
        """Return each (component, point)'s log density, up to a constant."""
        roots = np.linalg.cholesky(self.covariances)
        whitened = (points - self.means[:, None]) @ np.linalg.inv(roots).mT
        heights = np.log(self.sizes / self.sizes.sum()) - np.linalg.slogdet(roots).logabsdet
        return np.asarray(heights[:, None] - np.einsum("kpd,kpd->kp", whitened, whitened) / 2)

    def memberships(self, points: Array) -> Array:
        """Return the probability that each (component, point) belong together."""
        return np.asarray(softmax(self.log_densities(points), axis=0))

    def likeliest(self, points: Array) -> Array:
        """Return each point's likeliest component."""
        return np.concatenate([self.log_densities(some).argmax(axis=0) for some in _blocks(points)])

    def share(self, points: Array, flags: Array) -> Array:
        """Return the probability that each point belongs to a flagged component."""
        return np.concatenate([flags @ self.memberships(some) for some in _blocks(points)])

    def bic(self, points: Array, weights: Array) -> float:
        """Return the Bayesian information criterion, up to a constant. Lower is better."""
        count, dimensions = self.means.shape
        parameters = count * (dimensions + 1) * (dimensions + 2) / 2
        likelihood = logsumexp(self.log_densities(points), axis=0) @ weights
        return float(parameters * np.log(weights.sum()) - 2 * likelihood)


def fit(points: Array, weights: Array, counts: Iterable[int], guide: Array) -> list[Mixture]:
    """Return a mixture for each count of components, by expectation-maximisation.

    `guide` holds the coordinates that the starting tree is built on, one row for each point.
    """
    if len(points) == 1:
        return [Mixture.of(points, weights[None]) for _ in counts]
    tree = ward(guide)
    return [_refine(points, weights, fcluster(tree, count, "maxclust")) for count in counts]


def _refine(points: Array, weights: Array, start: Array) -> Mixture:
    memberships, before = np.unique(start)[:, None] == start, -np.inf
    for _ in range(MOST_ROUNDS):
        mixture = Mixture.of(points, memberships * weights)
        densities = mixture.log_densities(points)
        peaks = densities.max(axis=0)
        odds = np.exp(densities - peaks)
        totals = odds.sum(axis=0)
        memberships, after = odds / totals, (peaks + np.log(totals)) @ weights / weights.sum()
        if abs(after - before) < TOLERANCE:
            break
        before = after
    return mixture


def _blocks(points: Array) -> list[Array]:
    return np.split(points, range(ROWS_AT_ONCE, len(points), ROWS_AT_ONCE))
