"""Sharpness: fine detail over coarse detail, which blur lowers and pale staining does not."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import ceil

import cv2
import numpy as np
from scipy import ndimage as ndi

from tqdist.raster import Array
from tqdist.steps.focus.measures import separable

COARSE_MULTIPLE = 3
SOFTEST_SHARE = 0.075
"""Well under a quarter, since a small blurred part loses its rim to the sharp squares beside it."""
FEWEST_SQUARES = 16
NOISE_ALLOWANCE = 1.5
NOISE_MARGIN = 1.3
MOST_SHOT_NOISE = 0.1
"""As a share of the brightness. Anything rougher is taken for cells of about one pixel."""
HAZE_SQUARES, HAZE_DETAIL, HAZE_GLOW = 9, 0.1, 0.25
"""Haze has under these shares of the most detail and the most light among nearby squares."""
LEAST_DETAIL = 0.02
"""Under this ratio of coarse detail to fine noise, sharp and blurred squares look alike."""
ROUNDING = 1e-5
CONTOUR_VARIANCE = 0.15
"""Rounding turns a faint slope into sharp terraces, with as much detail as this white noise."""
SECOND_DIFFERENCE = np.array([1, -2, 1]) / np.sqrt(6)


def reach_px(sigma_px: float) -> int:
    """Return how far `energies` looks from a pixel: its halo."""
    return _radius_px(COARSE_MULTIPLE * sigma_px) + 1


def smoothing_kernels(sigma_px: float) -> list[Array]:
    """Return the Gaussians of fine detail and of coarse detail."""
    scales_px = (sigma_px, COARSE_MULTIPLE * sigma_px)
    return [cv2.getGaussianKernel(2 * _radius_px(px) + 1, px).ravel() for px in scales_px]


def energies(plane: Array, sigma_px: float) -> Iterator[Array]:
    """Yield a float32 (y, x) plane's squared fine detail, coarse detail and noise, then itself.

    Detail is the Laplacian of a Gaussian, which is blind to uneven lighting. Noise is what
    remains after a second difference along both axes, scaled to the variance of white noise.
    """
    curvature = cv2.Laplacian(plane, cv2.CV_32F, borderType=cv2.BORDER_REFLECT)
    for kernel in smoothing_kernels(sigma_px):
        detail = separable(curvature, kernel, kernel)
        yield np.square(detail, out=detail)
    noise = separable(plane, SECOND_DIFFERENCE, SECOND_DIFFERENCE)
    yield np.square(noise, out=noise)
    yield plane


@cache
def fine_noise_gain(sigma_px: float) -> float:
    """Return the fine energy of white noise whose variance is 1."""
    impulse = np.pad(np.ones((1, 1), np.float32), 2 * reach_px(sigma_px))
    return float(next(energies(impulse, sigma_px)).sum())


@dataclass(frozen=True)
class Detail:
    """Sums of `energies` around each square of tissue, from which sharpness follows.

    Sharpness is the RMS ratio of fine to coarse detail, once noise is taken away: 1 for a
    smooth blob, and about 5 for a perfect edge.
    """

    fine: Array
    coarse: Array
    fine_noise: Array
    glow: Array
    """Brightness above that of the darkest square."""

    @classmethod
    def pooled(cls, energy: Array, areas_px: Array, sigma_px: float, quantum: float) -> "Detail":
        """Pool the sums of the squares whose `areas_px` is not zero; the others stay zero.

        `quantum` is the step between the values that the image can hold.
        """
        tissue = areas_px > 0
        fine, coarse, noise, light, pooled_px = (
            _pool(each * tissue) * tissue for each in (*energy, areas_px)
        )
        variance, glow = np.zeros_like(noise), np.zeros_like(noise)
        if tissue.any():
            roughness, brightness = (each[tissue] / pooled_px[tissue] for each in (noise, light))
            variance[tissue] = noise_variance(roughness, brightness)
            glow[tissue] = brightness - brightness.min()
        variance = np.maximum(variance, CONTOUR_VARIANCE * quantum**2)
        return cls(fine, coarse, fine_noise_gain(sigma_px) * variance * pooled_px, glow)

    def of_whole(self) -> float:
        """Return the sharpness of all the tissue together."""
        # The margin keeps noise that is not quite white from passing for detail.
        detail = self.fine.sum() - NOISE_MARGIN * self.fine_noise.sum()
        return float(max(detail / (self.coarse.sum() or np.inf), 1) ** 0.5)

    def of_squares(self) -> Array:
        """Return each square's sharpness; NaN where it has no detail to measure."""
        least = np.maximum(LEAST_DETAIL * self.fine_noise, ROUNDING * self.coarse.mean())
        # No blur leaves less fine than coarse detail: that is the echo of an edge next door.
        measurable = (self.coarse > least) & (self.fine > self.coarse) & ~self._is_haze()
        ratios = (self.fine - self.fine_noise) / np.where(measurable, self.coarse, np.nan)
        return np.asarray(np.sqrt(np.maximum(ratios, 1)))

    def _is_haze(self) -> Array:
        """Find the gaps between bright cells, soft at any focus. Blur would keep their light."""
        detail, glow = (ndi.maximum_filter(each, HAZE_SQUARES) for each in (self.coarse, self.glow))
        return np.asarray((self.coarse < HAZE_DETAIL * detail) & (self.glow < HAZE_GLOW * glow))


def noise_variance(roughness: Array, brightness: Array) -> Array:
    """Return how much of each square's pixel-to-pixel variance is noise.

    In a thumbnail, texture looks just like noise. But noise is also in the smoothest squares,
    and it grows with the light alone. So each square is held to the smoothest that are as bright.
    """
    order = np.argsort(brightness)
    starts = np.unique(np.geomspace(len(order), min(len(order), 8), 12).astype(int))[::-1]
    floors = [np.quantile(roughness[order[-count:]], 0.05) for count in starts]
    floor = np.interp(brightness, brightness[order[-starts]], floors)
    shot_noise = np.minimum(floor, (MOST_SHOT_NOISE * brightness) ** 2)
    return np.asarray(np.minimum(roughness, NOISE_ALLOWANCE * np.maximum(shot_noise, floors[0])))


def softest(squares: Array, tissue_px: Array) -> float:
    """Return the sharpness that the softest part of the tissue stays under; NaN if too small."""
    known = ~np.isnan(squares)
    if known.sum() < FEWEST_SQUARES:
        return np.nan
    weights = tissue_px[known]
    return float(np.quantile(squares[known], SOFTEST_SHARE, weights=weights, method="inverted_cdf"))


def _pool(sums: Array) -> Array:
    """Add half of each neighbour, so that windows overlap and no detail falls between two."""
    taper = np.array([0.5, 1, 0.5])
    return cv2.sepFilter2D(
        sums.astype(np.float64), -1, taper, taper, borderType=cv2.BORDER_CONSTANT
    )


def _radius_px(sigma_px: float) -> int:
    return ceil(3.5 * sigma_px)
