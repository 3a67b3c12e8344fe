"""Filters whose value at a pixel is the same to the last bit wherever the array was cut.

OpenCV's linear filters round differently in the last columns of an array, which is enough to
move a peak on a plateau from one chunking to the next. SciPy's do not, but are slower.
"""

from math import ceil

import cv2
import numba
import numpy as np

from tqdist.raster import Array


def as_counts(plane: Array) -> Array:
    """Return a float32 copy in which NaN and infinite pixels are zero."""
    return np.nan_to_num(plane.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)


def blur_reach_px(sigma_px: float) -> int:
    """Return how far `blur` looks from a pixel."""
    return ceil(3.5 * sigma_px)


def blur(plane: Array, sigma_px: float) -> Array:
    """Return a Gaussian blur in float32, mirrored at the edges."""
    weights = np.exp(-0.5 * (np.arange(blur_reach_px(sigma_px) + 1) / sigma_px) ** 2)
    return convolve(plane, weights / (2 * weights.sum() - weights[0]))


def laplacian(plane: Array) -> Array:
    """Return the sum of each pixel's four neighbours, less four times the pixel."""
    around = np.pad(plane, 1, mode="edge")
    neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    return np.asarray(neighbours - 4 * plane)


def roughness(plane: Array) -> Array:
    """Return Immerkær's filter (1996), which keeps the SD of white noise and little else."""
    return convolve(plane, np.array([2, -1]) / np.sqrt(6))


def local_mean(plane: Array, radius_px: int) -> Array:
    """Return the mean over a square around each pixel, mirrored at the edges."""
    return convolve(plane, np.full(radius_px + 1, 1 / (2 * radius_px + 1)))


def local_max(plane: Array, radius_px: int) -> Array:
    """Return the maximum over a square around each pixel."""
    return cv2.dilate(plane, np.ones((2 * radius_px + 1,) * 2, np.uint8))


def local_min(plane: Array, radius_px: int) -> Array:
    """Return the minimum over a square around each pixel."""
    return cv2.erode(plane, np.ones((2 * radius_px + 1,) * 2, np.uint8))


def convolve(plane: Array, weights: Array) -> Array:
    """Filter along y and x with symmetric weights, given from the centre outwards."""
    margins = (len(weights) - 1,) * 4
    padded = cv2.copyMakeBorder(plane.astype(np.float32, copy=False), *margins, cv2.BORDER_REFLECT)
    filtered = np.empty(plane.shape, np.float32)
    _convolve(padded, weights.astype(np.float32), filtered)
    return filtered


@numba.njit(nogil=True, cache=True)
def _convolve(padded: Array, weights: Array, filtered: Array) -> None:
    radius = len(weights) - 1
    line = np.empty(padded.shape[1], np.float32)
    for y in range(len(filtered)):
        line[:] = 0
        filtered[y] = 0
        for k in range(radius + 1):
            weight = weights[k] if k else weights[k] / np.float32(2)
            _add_pair(line, weight, padded[y + radius - k], padded[y + radius + k])
        for k in range(radius + 1):
            weight = weights[k] if k else weights[k] / np.float32(2)
            _add_pair(filtered[y], weight, line[radius - k :], line[radius + k :])


@numba.njit(nogil=True, cache=True)
def _add_pair(total: Array, weight: float, before: Array, after: Array) -> None:
    for x in range(len(total)):
        total[x] += weight * (before[x] + after[x])


def summits(relief: Array, radius_px: float, floor: float = 0) -> tuple[Array, Array]:
    """Return the y and x, in raster order, of pixels above `floor` and all others in a disc.

    Of equal pixels, the first in raster order wins.
    """
    highest = (relief > floor) & (relief == local_max(relief, 1))
    ys, xs = np.divmod(np.flatnonzero(highest), relief.shape[1])
    unbeaten = _unbeaten(relief, ys, xs, float(radius_px))
    return ys[unbeaten], xs[unbeaten]


@numba.njit(nogil=True, cache=True)
def _unbeaten(relief: Array, ys: Array, xs: Array, radius: float) -> Array:
    unbeaten = np.ones(len(ys), np.bool_)
    for index, (y, x) in enumerate(zip(ys, xs)):  # noqa: B905
        for v in range(max(0, y - int(radius)), min(relief.shape[0], y + int(radius) + 1)):
            half = int(np.sqrt(radius**2 - (v - y) ** 2))
            for u in range(max(0, x - half), min(relief.shape[1], x + half + 1)):
                rival, own = relief[v, u], relief[y, x]
                if rival > own or (rival == own and (v, u) < (y, x)):
                    unbeaten[index] = False
            if not unbeaten[index]:
                break
    return unbeaten
