"""Morphology on the masks of an overview."""

import cv2
import numpy as np

from tqdist.raster import Array

WIDEST_DILATION_PX = 14
"""Beyond this radius a distance transform is quicker."""
FEWEST_SWEPT_PX = 2**20
"""A smaller mask is not worth loading Numba for."""


def grow(mask: Array, radius_px: float) -> Array:
    """Return the pixels within a radius of the mask."""
    if not mask.any():
        return mask
    if radius_px <= WIDEST_DILATION_PX:
        offsets = np.arange(-int(radius_px), int(radius_px) + 1)
        disc = np.hypot(offsets[:, None], offsets) <= radius_px
        return cv2.dilate(mask.view(np.uint8), disc.view(np.uint8)) > 0
    if mask.size >= FEWEST_SWEPT_PX:
        from tqdist.steps.tissue.discs import dilate

        return dilate(mask, radius_px)
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distance <= radius_px


def close(mask: Array, radius_px: float) -> Array:
    """Bridge gaps narrower than twice a radius, without reaching out to the image's edge."""
    margin = int(radius_px) + 1
    closed = ~grow(~grow(np.pad(mask, margin), radius_px), radius_px)
    return closed[margin:-margin, margin:-margin]


def pieces(mask: Array) -> tuple[Array, Array]:
    """Return 8-connected labels in raster order, and each label's area; label 0 has none."""
    count, labels = _components(mask, 8)
    return labels, np.bincount(labels[mask], minlength=count)


def pieces_with_crumbs(mask: Array, crumb_px: float) -> Array:
    """Return labels in raster order, in which each smaller piece belongs to the nearest larger."""
    labels, areas_px = pieces(mask)
    is_large = areas_px >= max(crumb_px, 1)
    if is_large[1:].all() or not is_large.any():
        return labels
    large = is_large[labels]
    _, nearest = cv2.distanceTransformWithLabels((~large).view(np.uint8), cv2.DIST_L2, 3)
    owners = np.zeros(len(areas_px), int)
    owners[labels[mask]] = nearest[mask]  # Any one pixel will do: a crumb is never split.
    _, firsts, inverse = np.unique(owners, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[inverse][labels])


def touching(mask: Array, seeds: Array) -> Array:
    """Return the 4-connected parts of a mask that hold a seed."""
    count, labels = _components(mask, 4)
    seeded = np.zeros(count, bool)
    seeded[labels[seeds & mask]] = True
    return seeded.take(labels)


def _components(mask: Array, connectivity: int) -> tuple[int, Array]:
    # Of OpenCV's algorithms, only SAUF promises ids in raster order.
    pixels = mask.view(np.uint8)
    return cv2.connectedComponentsWithAlgorithm(pixels, connectivity, cv2.CV_32S, cv2.CCL_SAUF)


def rim(mask: Array, width_px: float) -> Array:
    """Return the band just inside a mask's outline, of which the image's edge is a part."""
    band: Array = mask & grow(~np.pad(mask, 1), width_px)[1:-1, 1:-1]
    return band


def fill_holes(mask: Array, largest_share: float) -> Array:
    """Fill each hole that is no larger than a share of the piece around it."""
    solid = ~touching(~mask, rim(np.ones_like(mask), 1))
    labels, areas_px = pieces(solid)
    holes, hole_areas_px = pieces(solid & ~mask)
    filled: Array = solid & (hole_areas_px[holes] <= largest_share * areas_px[labels])
    return filled


def smooth(plane: Array, sigma_px: float) -> Array:
    """Return a Gaussian blur, with the image mirrored at its edge."""
    return cv2.GaussianBlur(plane, (0, 0), sigma_px, borderType=cv2.BORDER_REFLECT)
