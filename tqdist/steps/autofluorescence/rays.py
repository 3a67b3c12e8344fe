"""The paper's dilation: rays leave an object's skeleton and follow its glow downhill."""

from functools import cache
from math import acos, ceil, tau

import numpy as np
import pandas as pd
from skimage.morphology import skeletonize

from tqdist.compiling import compiled
from tqdist.raster import Array

FREE, REAL, BODY, SEED = range(4)
"""What a ray may meet. A seed is part of an autofluorescent body."""

SEED_SPACING_PX = 20
FAN_RADIUS_PX = 60
"""Neighbouring rays are a pixel apart this far out, which is also the most body that they cross."""
FORCED_PX = 3


def ray_reach_px(glow_px: int) -> int:
    """Return how far from its seed a ray can go."""
    return FAN_RADIUS_PX + glow_px


def seeds(bodies: Array) -> Array:
    """Return the (seed, 2) y and x of each skeleton's ends, and of every 20th step from them."""
    skeleton = np.pad(skeletonize(bodies), 1)
    y, x = np.divmod(_walk(skeleton), skeleton.shape[1])
    return np.column_stack([y - 1, x - 1])


def scattered_seeds(points: Array, ids: Array) -> Array:
    """Return the `seeds` of bodies that are given as the (y, x) and the id of each pixel.

    Bodies cover little of an image, so those of about one height are thinned side by side.
    """
    body = np.unique(ids, return_inverse=True)[1]
    boxes = pd.DataFrame(points).groupby(body)
    corners = boxes.min().to_numpy(int)
    heights, widths = (boxes.max().to_numpy(int) - corners + 2).T
    shelves, found = np.frexp(heights)[1], [np.empty((0, 2), int)]
    for shelf in np.unique(shelves):
        ends = np.cumsum(widths * (shelves == shelf))
        shifts = np.column_stack([0 * ends, ends - widths]) - corners
        on = shelves[body] == shelf
        packed = np.zeros((heights[shelves == shelf].max(), ends[-1]), bool)
        packed[*(points[on] + shifts[body[on]]).T] = True
        starts = seeds(packed)
        found.append(starts - shifts[ends.searchsorted(starts[:, 1], "right")])
    return np.concatenate(found)


def with_glow(terrain: Array, own: Array, other: Array, glow_px: int) -> Array:
    """Return the bodies of one channel's terrain, with up to `glow_px` of glow along each ray.

    A ray stops where either of the blurred planes rises.
    """
    marked: Array = terrain >= BODY
    starts = np.column_stack(np.divmod(np.flatnonzero(terrain == SEED), terrain.shape[1]))
    _cast(marked, terrain, (own, other), starts, _fan(glow_px), glow_px)
    return marked


@cache
def _fan(glow_px: int) -> tuple[Array, Array]:
    """Return the y and x offsets of all rays, one after another, and where each ray ends."""
    step = acos(1 - 1 / (2 * FAN_RADIUS_PX**2))
    angles = step * np.arange(1, ceil(tau / step) + 1)
    ends = np.exp(1j * angles)[:, None] * np.arange(1, ray_reach_px(glow_px) + 1)
    # Offsets are floored once, so a ray has the same pixels wherever its tile begins.
    rays = np.floor(np.stack([ends.imag, ends.real], axis=-1)).astype(np.int16)
    moves = np.diff(rays, axis=1, prepend=0).any(axis=-1)
    return rays[moves], np.cumsum(moves.sum(axis=1))


@compiled
def _walk(skeleton: Array) -> Array:
    """Return the flat places of the seeds of a skeleton that is padded with background."""
    width, on = skeleton.shape[1], skeleton.ravel()
    around = np.array([-width - 1, -width, -width + 1, -1, 1, width - 1, width, width + 1])
    places = np.flatnonzero(on)
    steps = np.full(len(on), -1, np.int32)
    ends = [place for place in places if on[place + around].sum() < 2]
    _spread(on, steps, around, ends)
    for place in places:
        if steps[place] < 0:  # A closed loop has no end, and starts from its first pixel.
            _spread(on, steps, around, [place])
    found: Array = places[steps[places] % SEED_SPACING_PX == 0]
    return found


@compiled
def _spread(on: Array, steps: Array, around: Array, queue: list[np.intp]) -> None:
    for place in queue:
        steps[place] = 0
    done = 0
    while done < len(queue):
        for offset in around:
            place = queue[done] + offset
            if on[place] and steps[place] < 0:
                steps[place] = steps[queue[done]] + 1
                queue.append(place)
        done += 1


@compiled
def _cast(
    marked: Array,
    terrain: Array,
    blurred: tuple[Array, Array],
    starts: Array,
    fan: tuple[Array, Array],
    glow_px: int,
) -> None:
    (own, other), (offsets, ends), (height, width) = blurred, fan, terrain.shape
    for y0, x0 in starts:
        for ray in range(len(ends)):
            last, counted, touched = (np.uintp(y0), np.uintp(x0)), 0, False
            for step in range(ends[ray - 1] if ray else 0, ends[ray]):
                # Unsigned, a step off the near edge lands beyond the far one.
                here = np.uintp(y0 + offsets[step, 0]), np.uintp(x0 + offsets[step, 1])
                if counted == glow_px or here[0] >= np.uintp(height) or here[1] >= np.uintp(width):
                    break
                if terrain[here] < BODY:
                    touched |= terrain[here] == REAL
                    rises = (own[here] > own[last]) | (other[here] > other[last])
                    if counted >= FORCED_PX and (touched | rises):
                        break
                    marked[here] = True
                    counted += 1
                last = here
