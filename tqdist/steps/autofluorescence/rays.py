"""The paper's dilation: rays leave an object's skeleton and follow its glow downhill."""

from math import acos, ceil, tau

import numba
import numpy as np
from skimage.morphology import skeletonize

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


def with_glow(terrain: Array, blurred: Array, glow_px: int) -> Array:
    """Return the bodies of one channel's terrain, with up to `glow_px` of glow along each ray.

    `blurred` is (plane, y, x), and a ray stops where any plane rises.
    """
    step = acos(1 - 1 / (2 * FAN_RADIUS_PX**2))
    angles = step * np.arange(1, ceil(tau / step) + 1)
    ends = np.exp(1j * angles)[:, None] * np.arange(1, ray_reach_px(glow_px) + 1)
    # Offsets are floored once, so a ray has the same pixels wherever its tile begins.
    rays = np.floor(np.stack([ends.imag, ends.real], axis=-1)).astype(np.int64)
    marked: Array = terrain >= BODY
    _cast(marked, terrain, blurred, np.argwhere(terrain == SEED), rays, glow_px)
    return marked


@numba.njit(nogil=True, cache=True)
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


@numba.njit(nogil=True, cache=True)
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


@numba.njit(nogil=True, cache=True)
def _cast(
    marked: Array, terrain: Array, blurred: Array, starts: Array, rays: Array, glow_px: int
) -> None:
    for y0, x0 in starts:
        for ray in rays:
            last_y, last_x, counted, touched = y0, x0, 0, False
            for step in range(len(ray)):
                y, x = y0 + ray[step, 0], x0 + ray[step, 1]
                if counted == glow_px or not (0 <= y < len(terrain) and 0 <= x < terrain.shape[1]):
                    break
                if terrain[y, x] < BODY and (y != last_y or x != last_x):
                    touched |= terrain[y, x] == REAL
                    rises = False
                    for plane in range(len(blurred)):
                        rises |= blurred[plane, y, x] > blurred[plane, last_y, last_x]
                    if counted >= FORCED_PX and (touched or rises):
                        break
                    marked[y, x] = True
                    counted += 1
                last_y, last_x = y, x
