"""The paper's tissue mask: the largest region that edges enclose."""

import cv2
import numpy as np
from scipy import ndimage as ndi

from tqdist.raster import Array
from tqdist.steps.focus.measures import pixel_scores
from tqdist.steps.tissue.shapes import fill_holes, pieces

MEDIAN_PX = 7
DILATION_PX = 7
EDGE_MULTIPLE = 4
"""The paper gives no threshold. This is the default of the MATLAB function that it names."""


def largest_outlined_region(grey: Array) -> Array:
    """Return the mask of a float32 (y, x) overview: median, Sobel, dilate, fill, keep one."""
    strength = pixel_scores(ndi.median_filter(grey, MEDIAN_PX), "tenengrad", 3)
    edges = strength > EDGE_MULTIPLE * strength.mean(dtype=float)
    joined = cv2.dilate(edges.view(np.uint8), np.ones((DILATION_PX, DILATION_PX), np.uint8))
    labels, areas_px = pieces(fill_holes(joined > 0, 1))
    return np.asarray((labels == areas_px.argmax()) & (labels > 0))
