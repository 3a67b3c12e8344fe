"""The method in plain SciPy and scikit-image, to test and time the fast kernels against."""

import numpy as np
from scipy import ndimage as ndi
from scipy.signal import fftconvolve
from skimage.morphology import local_maxima, reconstruction


def flow_by_the_sum(plane, radius_px):
    """Equations 1 and 2 of the paper, one pixel at a time."""
    down, right = np.gradient(plane.astype(float))
    length, direction = np.hypot(down, right), np.arctan2(down, right)
    ys, xs = np.indices(plane.shape)
    flow = np.zeros(plane.shape)
    for y, x in np.ndindex(plane.shape):
        distance = np.hypot(y - ys, x - xs)
        disc = distance <= radius_px
        cosine = np.cos(direction - np.arctan2(y - ys, x - xs))
        if total := length[disc].sum():
            flow[y, x] = (length * cosine)[disc & (distance > 0)].sum() / total
    return flow


def flow_by_convolution(plane, radius_px):
    down, right = np.gradient(plane)
    reach = int(radius_px)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    disc = np.hypot(dy, dx) <= radius_px
    inverse = disc / np.maximum(np.hypot(dy, dx), 1)
    inward = fftconvolve(down, dy * inverse, "same") + fftconvolve(right, dx * inverse, "same")
    return inward / fftconvolve(np.hypot(down, right), disc, "same").clip(min=1e-9)


def smoothed(plane, side_px):
    mean = ndi.uniform_filter(plane.astype(float), side_px, mode="nearest")
    return ndi.median_filter(mean, 3, mode="nearest")


def extended_maxima(plane, h):
    plane = plane.astype(float)
    return local_maxima(reconstruction(plane - h, plane))
