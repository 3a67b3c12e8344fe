import numpy as np
import pytest
from scipy import ndimage as ndi

from tqdist.steps.tissue.discs import dilate


@pytest.mark.parametrize("radius_px", [0, 1.5, 15, 20.5, 300])
@pytest.mark.parametrize("shape", [(1, 90), (90, 1), (131, 163)])
def test_dilation_takes_the_pixels_within_the_radius(shape, radius_px):
    mask = np.zeros(shape, bool)
    mask.flat[np.random.default_rng(0).integers(mask.size, size=3)] = True
    expected = ndi.distance_transform_edt(~mask) <= radius_px
    np.testing.assert_array_equal(dilate(mask, radius_px), expected)
