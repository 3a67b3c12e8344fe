"""Smoothing and Focus-flow. Every sum has a fixed order, so no tiling changes a single bit."""

import cv2
import numba
import numpy as np

from tqdist.raster import Array

HOT_PIXEL_RANGES = 8
HOT_PIXEL_REACH_PX = 1


def without_hot_pixels(plane: Array, quantum: float) -> Array:
    """Lower each pixel that towers over its eight neighbours to the highest of them.

    Light that came through a lens also lifts the neighbours, and unequally. `quantum` is the
    step between the values that the image can hold.
    """
    ring = np.ones((3, 3), np.uint8)
    ring[1, 1] = 0
    highest, lowest = cv2.dilate(plane, ring), cv2.erode(plane, ring)
    is_hot = plane - highest > HOT_PIXEL_RANGES * (highest - lowest + quantum)
    return np.where(is_hot, highest, plane)


def mean_side_px(radius_px: float) -> int:
    """Return the side of the mean filter that suits a flow radius."""
    return 1 + 2 * int(radius_px / 8 + 0.5)


def smooth_reach_px(radius_px: float) -> int:
    """Return how far `smooth` looks from a pixel."""
    return mean_side_px(radius_px) // 2 + 1


def smooth(plane: Array, radius_px: float) -> Array:
    """Return a float32 (y, x) plane after a mean filter and a 3 × 3 median filter."""
    side, (height, width) = mean_side_px(radius_px), plane.shape
    padded = np.pad(plane.astype(np.float32), side // 2, mode="edge")
    rows = sum((padded[:, x : x + width] for x in range(1, side)), padded[:, :width])
    total = sum((rows[y : y + height] for y in range(1, side)), rows[:height])
    return cv2.medianBlur(total / np.float32(side**2), 3)


def flow_reach_px(radius_px: float) -> int:
    """Return how far `focus_flow` looks from a pixel."""
    return int(radius_px) + 1


def focus_flow(plane: Array, radius_px: float) -> Array:
    """Return equation 2 of Wadduwage et al. (2018) for each pixel of a (y, x) plane.

    It is the share of the gradient within the radius that points at the pixel: 1 on a cone's
    tip, -1 in a pit, and 0 on a slope or where all is flat. The disc is cut at the image's edge.
    """
    counts = plane.astype(np.float32, copy=False)
    down, right = (
        np.gradient(counts, axis=axis) if plane.shape[axis] > 1 else np.zeros_like(counts)
        for axis in (0, 1)
    )
    length = np.sqrt(down * down + right * right)
    down, right, length = (np.pad(each, int(radius_px)) for each in (down, right, length))
    return _flow(down, right, length, float(radius_px))


@numba.njit(nogil=True, cache=True)
def _flow(down: Array, right: Array, length: Array, radius_px: float) -> Array:
    """Sum over the disc a row at a time, folding its four quadrants onto one."""
    reach = int(radius_px)
    height, width = down.shape[0] - 2 * reach, down.shape[1] - 2 * reach
    flow = np.zeros((height, width), np.float32)
    for y in range(height):
        inward, total = flow[y], np.zeros(width, np.float32)
        for dy in range(reach + 1):
            above, below = y + reach - dy, y + reach + dy
            downs, rights = down[above] - down[below], right[above] + right[below]
            lengths = length[above] + length[below]
            for dx in range(int(np.sqrt(radius_px**2 - dy**2)) + 1):
                # A pixel on an axis is its own mirror image, and would count twice.
                share = np.float32((1 if dy else 0.5) * (1 if dx else 0.5))
                scale = share / max(np.hypot(dy, dx), 1)
                along_y, along_x = np.float32(dy * scale), np.float32(dx * scale)
                west, east = reach - dx, reach + dx
                _add_pairs(inward, downs[west:], along_y, downs[east:], along_y)
                _add_pairs(inward, rights[west:], along_x, rights[east:], -along_x)
                _add_pairs(total, lengths[west:], share, lengths[east:], share)
        for x in range(width):
            inward[x] = inward[x] / total[x] if total[x] > 0 else 0
    return flow


@numba.njit(nogil=True, cache=True)
def _add_pairs(total: Array, one: Array, a: np.float32, other: Array, b: np.float32) -> None:
    for x in range(len(total)):
        total[x] += a * one[x] + b * other[x]
