"""From scored candidates to foci: one for each place."""

import numpy as np
from scipy.spatial import KDTree

from tqdist.raster import Array
from tqdist.steps.foci.candidates import Candidates

SEPARATION = 0.7
"""Two foci are at least this many flow radii apart."""
CERTAIN_PLATEAU = 0.8
"""A saturated patch whose radius is this many flow radii is a focus, whatever the model says."""
CERTAIN_MARGIN = 10.0
LEAST_SNR = 2.5


def overruled(found: Candidates, margins: Array, radius_px: float) -> Array:
    """Return the classifier's margins, overruled where it has no training to go by.

    That is on wide plateaus, and on what is no bump or is lost in the noise.
    """
    margins = np.where(found.snr >= LEAST_SNR, margins, -np.inf)
    return np.where(found.plateau_px >= CERTAIN_PLATEAU * radius_px, CERTAIN_MARGIN, margins)


def choose(found: Candidates, margins: Array, radius_px: float, least: float = 0) -> Array:
    """Return the rows of the foci: those above `least`, bar any beside a better one.

    A plateau also claims its rim, and comes first, since its centre is the surest.
    """
    rows = np.flatnonzero(margins > least)
    rows = rows[np.lexsort((-margins[rows], -found.plateau_px[rows]))]
    claims_px = SEPARATION * radius_px + found.plateau_px[rows] * (margins[rows] >= CERTAIN_MARGIN)
    points, free = found.points[rows], np.ones(len(rows), bool)
    for index, near in enumerate(KDTree(points).query_ball_point(points, claims_px)):
        if free[index]:
            free[[each for each in near if each > index]] = False
    return np.sort(rows[free])
