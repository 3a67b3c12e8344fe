"""The size of whole nuclei, and the share of them in a section, from the sizes of their profiles.

This is Wicksell's corpuscle problem for a thick section. Radii are log-normal, centres lie at any
depth, and caps below some height go unseen. That height is learnt with the radii, by weighing every
combination on a grid, so that the doubt about each reaches the interval.
"""

from functools import cache
from math import hypot
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tqdist.raster import Array
from tqdist.steps.fish.fractions import fraction_in_section

BIN_WIDTH = 0.01
"""Profiles are tallied in bins of the natural log of their radius."""
STRAY_SHARE = 0.02
"""The share of profiles that may be fragments or unparted pairs, of any size."""
MOST_EVIDENCE = 500
"""Nuclei are not quite spheres, so no number of profiles is worth more than this many."""
OUTLINE_SD, RIM_SD = 0.015, 0.03
"""Relative doubts that more profiles do not remove: where an outline lies, and what it misses."""
USUAL_RIM_UM, RIM_PER_RADIUS, RIM_PRIOR_CAPS = 0.3, 0.22, 3

_SPREADS = np.array([0.02, 0.03, 0.045, 0.06, 0.08, 0.1, 0.12, 0.14, 0.17, 0.2, 0.24, 0.29, 0.35])
"""SDs of the log of the nuclear radius."""
_CAP_STEPS = 24
_CAP_LIMITS = np.linspace(0, 1, _CAP_STEPS + 1)
_CAP_DEPTHS = (_CAP_LIMITS[:-1] + _CAP_LIMITS[1:]) / 2
"""How far outside the section a cap's centre lies, in its own radii."""
_OFFSETS = np.arange(-300, 201)
_SHIFTS = np.arange(-30, 51)


class Tally(NamedTuple):
    """Profiles by bin of radius."""

    radii_um: Array
    counts: Array
    lone: Array
    """How many overlap no other."""
    brightness: Array
    """The sum of those ones' mean stain, in any unit that is zero at the background."""

    @property
    def usual_um(self) -> float:
        """The median radius by area: near the full one, however many fragments there are."""
        order = np.argsort(self.radii_um)
        areas = np.cumsum((self.counts * self.radii_um**2)[order])
        return float(self.radii_um[order][areas.searchsorted(areas[-1] / 2)])


class Nuclei(NamedTuple):
    """What the profiles say about whole nuclei. Each `_sd` is that of the value's logarithm."""

    radius_um: float
    radius_sd: float
    fraction: float
    """The mean share of a profile's nucleus that lies in the section."""
    fraction_sd: float
    volume_sd: float
    """For the nuclear volume in the section, which does not hang on the radius."""
    deepest_cap: float
    """How far outside the section a nucleus's centre may lie and still show, in its own radii."""


def bin_of(radii: Array) -> Array:
    """Return the bin of each radius."""
    return np.asarray(np.rint(np.log(radii) / BIN_WIDTH), int)


def unseen_rim_um(tally: Tally) -> float:
    """Return the thickness of stain that is too faint to outline, from how faint small caps are.

    A cap is a lens whose rim thins to nothing. Where caps are as bright as whole profiles, all of
    it shows; the fainter they are, the more of the rim falls outside the outline.
    """
    small, large = tally.radii_um < 0.7 * tally.usual_um, tally.radii_um > 0.9 * tally.usual_um
    caps, full = tally.lone[small].sum(), tally.brightness[large].sum()
    if not caps or not full > 0:
        return USUAL_RIM_UM
    relative = tally.brightness[small].sum() / caps / (full / tally.lone[large].sum())
    rim_um = RIM_PER_RADIUS * tally.usual_um * max(0, 1 - relative)
    return float(np.average([rim_um, USUAL_RIM_UM], weights=[caps, RIM_PRIOR_CAPS]))


def unfold(tally: Tally, thickness_um: float) -> Nuclei:
    """Return the mean radius of the nuclei behind some profiles, and their mean volume fraction."""
    # Only a nucleus whose equator lies this near the mid-plane shows its full radius.
    core_um = max(thickness_um - 2 * unseen_rim_um(tally), thickness_um / 10)
    middles = bin_of(np.array(tally.usual_um)) + _SHIFTS
    fits = [_fit(tally, middle, thickness_um, core_um) for middle in middles]
    evidence, log_radius, log_fraction = np.moveaxis(np.array(fits), 1, 0)
    trust = 1 / (1 + tally.counts.sum() / MOST_EVIDENCE)
    # Without evidence, deep caps are expected, since a knife makes them.
    belief = np.exp(trust * (evidence - evidence.max())) * _CAP_LIMITS
    belief /= belief.sum()

    def mean_and_sd(values: Array, least_sd: float) -> tuple[float, float]:
        mean = (belief * values).sum()
        return float(np.exp(mean)), hypot(np.sqrt((belief * (values - mean) ** 2).sum()), least_sd)

    return Nuclei(
        *mean_and_sd(log_radius, OUTLINE_SD),
        *mean_and_sd(log_fraction, hypot(OUTLINE_SD, RIM_SD)),
        mean_and_sd(log_fraction + 3 * log_radius, hypot(2 * OUTLINE_SD, RIM_SD))[1],
        float((belief * _CAP_LIMITS).sum()),
    )


def _fit(tally: Tally, middle: int, thickness_um: float, core_um: float) -> Array:
    """Return the logs of the likelihood, mean radius and mean fraction, by spread and cap limit.

    `middle` is the bin of the median nuclear radius.
    """
    median_um, offsets = np.exp(middle * BIN_WIDTH), bin_of(tally.radii_um) - middle
    mean_um = median_um * np.exp(_SPREADS[:, None] ** 2 / 2)
    room_um, share = _layers(tally.radii_um, thickness_um, core_um)
    density = _size_density().take(offsets - _OFFSETS[0], axis=2, mode="clip") * room_um
    all_room_um = (core_um + 2 * mean_um * _CAP_LIMITS)[..., None]
    seen, held = (np.cumsum(each, axis=1) / all_room_um for each in (density, density * share))
    # A stray is taken for what its size suggests: a cap if small, a nucleus if large.
    stray = STRAY_SHARE * BIN_WIDTH / 2
    stray_share = np.minimum(tally.radii_um / median_um, 1) ** 4 * share[0, abs(offsets).argmin()]
    fraction = (held + stray * stray_share) / (seen + stray) @ tally.counts / tally.counts.sum()
    evidence = np.log(seen + stray) @ tally.counts
    return np.array(np.broadcast_arrays(evidence, np.log(mean_um), np.log(fraction)))


def _layers(profiles_um: Array, thickness_um: float, core_um: float) -> tuple[Array, Array]:
    """Return, by depth of centre and size of profile, the room for centres and the share held.

    The first depth is the core of the section. The rest are layers above and below it.
    """
    depths = _CAP_DEPTHS[:, None]
    radius_um = profiles_um / np.sqrt(1 - depths**2)
    in_core = fraction_in_section(profiles_um, thickness_um, depths * core_um / 2).mean(axis=0)
    in_caps = fraction_in_section(radius_um, thickness_um, core_um / 2 + depths * radius_um)
    room_um = np.vstack([np.full(len(profiles_um), core_um), 2 * radius_um / _CAP_STEPS])
    return room_um, np.vstack([in_core, in_caps])


@cache
def _size_density() -> Array:
    """Return the chance of each bin of profile radius, by spread and by depth of centre."""
    depths = (np.arange(4 * _CAP_STEPS).reshape(_CAP_STEPS, 4) + 0.5) / (4 * _CAP_STEPS)
    shrink = np.log(np.vstack([np.ones(4), np.sqrt(1 - depths**2)]))[..., None]
    upper, lower = (
        ndtr(((_OFFSETS + half) * BIN_WIDTH - shrink) / _SPREADS[:, None, None, None])
        for half in (0.5, -0.5)
    )
    return np.asarray((upper - lower).mean(axis=2))
