"""Which pixels of one channel differ from the glass."""

import cv2
import numpy as np

from tqdist.raster import Array
from tqdist.steps.tissue.glass import commonest, glass_surface, noise_sd, outskirts
from tqdist.steps.tissue.shapes import grow, smooth, touching

NOISE_MULTIPLE = 6.0
"""White noise passes this many SDs in one pixel of a thousand million."""
SPOT_SIGMA_PX = 1.0
GLOW_SIGMA_PX = 3.0


def stained(plane: Array, scanned: Array, *, contrast: float, blur_reach_px: float) -> Array:
    """Return where a brightfield channel is darker than the glass by a share of its light."""
    smoothed, band = smooth(plane, SPOT_SIGMA_PX), outskirts(scanned)
    lightest = float(np.percentile(smoothed[band], 98))
    light = band & (smoothed >= lightest - 0.12 * abs(lightest))
    noise = _after_smoothing(noise_sd(plane, light), SPOT_SIGMA_PX)
    threshold = max(contrast * abs(lightest), NOISE_MULTIPLE * noise)
    seeds = band & (np.abs(smoothed - commonest(smoothed[light], threshold / 4)) <= threshold / 2)
    darkness = glass_surface(smoothed, seeds, scanned, threshold / 2) - smoothed
    found = scanned & (darkness > threshold)
    return found & ~_blurred_fringe(darkness, found, blur_reach_px)


def glowing(
    plane: Array, scanned: Array, *, contrast: float, blur_reach_px: float, quantum: float
) -> Array:
    """Return where a fluorescence channel is brighter than the glass: spots, or a faint glow.

    `quantum` is the step between the values that the image can hold.
    """
    smoothed, band = smooth(plane, GLOW_SIGMA_PX), outskirts(scanned)
    darkest = band & (smoothed <= np.percentile(smoothed[band], 25))
    noise, level = noise_sd(plane, darkest), float(np.median(smoothed[darkest]))
    least = max(contrast * abs(level), quantum / 2)
    threshold = max(least, NOISE_MULTIPLE * _after_smoothing(noise, GLOW_SIGMA_PX))
    surface = glass_surface(smoothed, darkest, scanned, threshold / 2)
    glow = scanned & (smoothed - surface > threshold)
    if (glass := scanned & ~glow).any():
        noise = max(noise, noise_sd(plane, glass))
    excess = smooth(plane, SPOT_SIGMA_PX) - surface
    spots = excess > max(2 * least, NOISE_MULTIPLE * _after_smoothing(noise, SPOT_SIGMA_PX))
    found = glow | (scanned & spots)
    return found & ~_blurred_fringe(excess, found, blur_reach_px + 3 * GLOW_SIGMA_PX)


def _after_smoothing(noise: float, sigma_px: float) -> float:
    return float(noise / (2 * np.sqrt(np.pi) * sigma_px))


def _blurred_fringe(strength: Array, found: Array, reach_px: float) -> Array:
    """Return the foot of each slope that leads up from the glass.

    Blur spreads an edge but leaves its steepest point in place, so the outline is put there.
    Pale tissue levels off behind an edge of its own, which stops the fringe.
    """
    side = 2 * int(reach_px + 1) + 1
    low = strength < 0.4 * cv2.dilate(strength, np.ones((side, side), np.uint8))
    hollow = cv2.Laplacian(smooth(strength, 1), cv2.CV_32F, borderType=cv2.BORDER_REFLECT) > 0
    return touching(~found | (low & hollow & grow(~found, reach_px + 1)), ~found)
