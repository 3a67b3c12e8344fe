"""Sharpness: fine detail over coarse detail, which blur lowers and pale staining does not."""

from collections.abc import Iterator
from functools import cache
from math import ceil

import cv2
import numpy as np

from tqdist.raster import Array
from tqdist.steps.focus.measures import separable

COARSE_MULTIPLE = 3
_SECOND_DIFFERENCE = np.array([1, -2, 1]) / np.sqrt(6)


def reach_px(sigma_px: float) -> int:
    """Return how far `energies` looks from a pixel: its halo."""
    return _radius_px(COARSE_MULTIPLE * sigma_px) + 1


def energies(plane: Array, sigma_px: float) -> Iterator[Array]:
    """Yield the squared fine detail, coarse detail and pixel noise of a float32 (y, x) plane.

    Detail is the Laplacian of a Gaussian, which is blind to uneven lighting. Noise is what
    remains after a second difference along both axes, scaled to the variance of white noise.
    """
    for scale_px in (sigma_px, COARSE_MULTIPLE * sigma_px):
        side = 2 * _radius_px(scale_px) + 1
        smooth = cv2.GaussianBlur(plane, (side, side), scale_px, borderType=cv2.BORDER_REFLECT)
        detail = cv2.Laplacian(smooth, cv2.CV_32F, borderType=cv2.BORDER_REFLECT)
        yield np.square(detail, out=detail)
    noise = separable(plane, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    yield np.square(noise, out=noise)


@cache
def noise_gains(sigma_px: float) -> tuple[float, float]:
    """Return the fine and the coarse energy of white noise whose variance is 1."""
    impulse = np.pad(np.ones((1, 1), np.float32), 2 * reach_px(sigma_px))
    fine, coarse, _ = (float(each.sum()) for each in energies(impulse, sigma_px))
    return fine, coarse


def sharpness(fine: Array, coarse: Array, noise: Array, sigma_px: float) -> Array:
    """Return the RMS ratio of fine to coarse detail, less noise; NaN where noise drowns it."""
    fine_noise, coarse_noise = (gain * noise for gain in noise_gains(sigma_px))
    coarse = coarse - coarse_noise
    coarse = np.where(coarse > 0.1 * fine_noise, coarse, np.nan)
    return np.sqrt(np.maximum((fine - fine_noise) / coarse, 1))


def _radius_px(sigma_px: float) -> int:
    return ceil(3.5 * sigma_px)
