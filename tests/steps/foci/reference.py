"""The method in plain SciPy and scikit-image, to test and time the fast kernels against."""

import numpy as np
from scipy import ndimage as ndi
from scipy.signal import fftconvolve
from skimage.morphology import local_maxima, reconstruction
from sklearn.metrics.pairwise import rbf_kernel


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
    mean = ndi.uniform_filter(plane.astype(float), side_px, mode="reflect")
    return ndi.median_filter(mean, 3, mode="nearest")


def extended_maxima(plane, h):
    plane = plane.astype(float)
    return local_maxima(reconstruction(plane - h, plane))


def without_hot_pixels(plane, quantum):
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    highest = ndi.maximum_filter(plane, footprint=ring, mode="mirror")
    lowest = ndi.minimum_filter(plane, footprint=ring, mode="mirror")
    return np.where(plane - highest > 8 * (highest - lowest + quantum), highest, plane)


def dartboards(plane, pixels, edges_px, sectors):
    """The mean and the SD of each ring's sectors around each pixel."""
    reach = int(np.ceil(edges_px[-1]))
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    sector = np.rint(np.arctan2(dy, dx) / (2 * np.pi) * sectors).astype(int) % sectors
    cells = ((np.digitize(np.hypot(dy, dx), edges_px) - 1) * sectors + sector).ravel()
    # The centre is in every sector of the first ring.
    cells = np.r_[cells, 1:sectors]
    members = np.r_[: dy.size, [dy.size // 2] * (sectors - 1)]
    padded, sizes = np.pad(plane, reach, "reflect"), np.bincount(cells)
    patches = (padded[y : y + len(dy), x : x + len(dy)].ravel()[members] for y, x in pixels)
    count = (len(edges_px) - 1) * sectors
    sums = [[np.bincount(cells, each**power)[:count] for power in (1, 2)] for each in patches]
    means, squares = (np.array(sums) / sizes[:count].clip(min=1)).swapaxes(0, 1)
    sds = np.sqrt((squares - means**2).clip(min=0))
    return means.reshape(len(pixels), -1, sectors), sds.reshape(len(pixels), -1, sectors)


def margins(model, features):
    gaussians = rbf_kernel(model.projection(features), model.vectors, gamma=model.card.gamma)
    return gaussians @ model.weights[:-1] + model.weights[-1]
