"""`measures.steerable` and `sharpness.energies` row by row, in a third of the time.

No plane is ever made of any of them. Weights are tuples, from a kernel's centre outwards, since
Numba turns a loop over them into vector instructions only if it knows their number.
"""

from functools import cache

import cv2
import numpy as np

from tqdist.compiling import compiled_with, unsigned
from tqdist.raster import Array
from tqdist.steps.focus import measures, sharpness

Weights = tuple[np.float32, ...]

_compiled = compiled_with(fastmath=True)


def column_sums(padded: Array, mask: Array, tops: Array, kernel_px: int, sigma_px: float) -> Array:
    """Return (measure, band, x) sums: the steerable score on the mask, and the four energies.

    `padded` is grey float32, with an equal margin all round the mask. Bands begin at rows `tops`.
    """
    curvature = cv2.Laplacian(padded, cv2.CV_32F)
    return _sums(padded, curvature, np.not_equal(mask, 0), tops, *_weights(kernel_px, sigma_px))


@cache
def _weights(kernel_px: int, sigma_px: float) -> list[Weights]:
    kernels = (
        *measures.gaussian_kernels(kernel_px),
        *sharpness.smoothing_kernels(sigma_px),
        sharpness.SECOND_DIFFERENCE,
    )
    return [tuple(each[len(each) // 2 :].astype(np.float32)) for each in kernels]


@_compiled
def _sums(
    grey: Array,
    curvature: Array,
    mask: Array,
    tops: Array,
    bell: Weights,
    slope: Weights,
    fine: Weights,
    coarse: Weights,
    noise: Weights,
) -> Array:
    (height, width), margin = mask.shape, (len(grey) - len(mask)) // 2
    sums, line = np.zeros((5, len(tops), width), np.float32), np.empty(grey.shape[1], np.float32)
    one, other = np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        band, row = np.searchsorted(tops, y, side="right") - 1, y + margin
        _down_odd(grey, row, slope, line)
        _along(line, bell, one)
        _down(grey, row, bell, line)
        _along_odd(line, slope, other)
        _add_steered(sums[0, band], one, other, mask[y])
        _add_energy(sums[1, band], curvature, row, fine, line, one)
        _add_energy(sums[2, band], curvature, row, coarse, line, one)
        _add_energy(sums[3, band], grey, row, noise, line, one)
        light, pixels = sums[4, band], grey[row, margin:]
        for x in range(width):
            light[x] += pixels[x]
    return sums


@_compiled
def _add_steered(total: Array, along_y: Array, along_x: Array, mask: Array) -> None:
    for x in range(len(total)):
        up, across = abs(along_y[x]), abs(along_x[x])
        total[x] += np.float32(mask[x]) * max(up, across, (up + across) * np.float32(0.5**0.5))


@_compiled
def _add_energy(
    total: Array, plane: Array, y: int, weights: Weights, line: Array, row: Array
) -> None:
    _down(plane, y, weights, line)
    _along(line, weights, row)
    for x in range(len(total)):
        total[x] += row[x] * row[x]


@_compiled
def _down(plane: Array, y: int, weights: Weights, line: Array) -> None:
    for x in range(len(line)):
        total = weights[0] * plane[unsigned(y), x]
        for k in range(1, len(weights)):
            total += weights[k] * (plane[unsigned(y + k), x] + plane[unsigned(y - k), x])
        line[x] = total


@_compiled
def _down_odd(plane: Array, y: int, weights: Weights, line: Array) -> None:
    for x in range(len(line)):
        total = np.float32(0)
        for k in range(1, len(weights)):
            total += weights[k] * (plane[unsigned(y + k), x] - plane[unsigned(y - k), x])
        line[x] = total


@_compiled
def _along(line: Array, weights: Weights, row: Array) -> None:
    reach = len(weights) - 1
    near = line[(len(line) - len(row)) // 2 - reach :]
    for x in range(len(row)):
        total = weights[0] * near[unsigned(x + reach)]
        for k in range(1, len(weights)):
            total += weights[k] * (near[unsigned(x + reach + k)] + near[unsigned(x + reach - k)])
        row[x] = total


@_compiled
def _along_odd(line: Array, weights: Weights, row: Array) -> None:
    reach = len(weights) - 1
    near = line[(len(line) - len(row)) // 2 - reach :]
    for x in range(len(row)):
        total = np.float32(0)
        for k in range(1, len(weights)):
            total += weights[k] * (near[unsigned(x + reach + k)] - near[unsigned(x + reach - k)])
        row[x] = total
