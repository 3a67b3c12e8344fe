"""Where each tile of a slide lies, from its position tags or the centre in its name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tqdist.errors import InputError
from tqdist.raster import Array, Window

Point = tuple[float, float]
"""A y and an x on the glass, in µm."""

NAME_ERROR_UM = 1.0
"""Names are rounded to whole µm, so the distance between two is off by up to this."""
LEAST_SHIFT = 0.05
"""Tiles that lie closer than this share of their side claim one position."""


@dataclass(frozen=True)
class Claim:
    """What one tile says about its place."""

    name: str
    shape: tuple[int, int]
    tagged: Point | None
    """The top left corner, as in its tags."""
    named: Point | None
    """The top left corner, from the centre in its name."""

    @property
    def agrees(self) -> bool:
        """Whether the tags and the name give the same place."""
        if self.tagged is None or self.named is None:
            return False
        return bool(np.abs(np.subtract(self.tagged, self.named)).max() <= 2 * NAME_ERROR_UM)


def place(claims: Sequence[Claim], pixel_um: Point) -> tuple[list[Window], Point]:
    """Return each tile's window in the slide, and the slide's top left corner.

    Tags are exact, so they come first. Tiles are moved to the nearest pixel, never resampled.
    """
    shapes, twins = np.array([claim.shape for claim in claims]), None
    for corners, slack_um in _proposals(claims):
        if None not in corners:
            first = np.min(np.array(corners), axis=0)
            exact = (np.array(corners) - first) / pixel_um
            slack = np.divide(slack_um, pixel_um)
            starts = np.stack([*map(_abutted, exact.T, shapes.T, slack)], axis=1)
            if not (twins := _twins(starts, shapes)):
                edges = np.stack([starts, starts + shapes], axis=2).reshape(-1, 4).tolist()
                return [Window(*each) for each in edges], (float(first[0]), float(first[1]))
    raise InputError(_refusal(claims, twins))


def _proposals(claims: Sequence[Claim]) -> list[tuple[list[Point | None], float]]:
    """Return the ways to place the tiles, best first, each with its error in µm."""
    tagged, named = [claim.tagged for claim in claims], [claim.named for claim in claims]
    uses = Counter(tagged)
    trusted = [c.agrees or (c.tagged not in (None, (0, 0)) and uses[c.tagged] == 1) for c in claims]
    if all(trusted) or (len(claims) > 1 and not any(claim.agrees for claim in claims)):
        return [(tagged, 0), (named, NAME_ERROR_UM)]
    # Tags and names count from one origin, so a name can stand in for one tile's blank tags.
    mended = [c.tagged if ok else c.named for c, ok in zip(claims, trusted, strict=True)]
    return [(mended, NAME_ERROR_UM), (tagged, 0), (named, NAME_ERROR_UM)]


def _abutted(exact: Array, sides: Array, slack: float) -> Array:
    """Round starts along one axis. One within `slack` of an earlier tile's edge moves onto it.

    Rounded names would otherwise leave a black line, or drop a row, between tiles that touch.
    """
    starts, edges = np.floor(exact + 0.5).astype(int), {0}
    for index in np.argsort(exact, kind="stable") if slack else ():
        near = range(int(np.ceil(exact[index] - slack)), int(exact[index] + slack) + 1)
        starts[index] = next((edge for edge in near if edge in edges), starts[index])
        edges |= {int(starts[index]), int(starts[index] + sides[index])}
    return starts


def _twins(starts: Array, shapes: Array) -> tuple[int, int] | None:
    """Return two tiles that claim one position, if there are any."""
    from scipy.spatial import KDTree

    if len(starts) < 2:
        return None
    scaled = starts / shapes.min(axis=0)
    distances, nearest = KDTree(scaled).query(scaled, k=2, p=np.inf)
    closest = int(distances[:, 1].argmin())
    first, second = sorted(nearest[closest].tolist())
    return (first, second) if distances[closest, 1] < LEAST_SHIFT else None


def _refusal(claims: Sequence[Claim], twins: tuple[int, int] | None) -> str:
    if twins:
        cause = f"{claims[twins[0]].name} and {claims[twins[1]].name} claim the same position"
    else:
        cause = f"{min(claims, key=lambda c: (bool(c.named), bool(c.tagged))).name} has no position"
    return (
        f"{cause}, so the tiles cannot be stitched. Put each tile's centre in its name, as "
        "slide_[x,y] in µm, or give one tile at a time to keep them apart"
    )
