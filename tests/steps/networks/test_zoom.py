import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tqdist.raster import Window
from tqdist.steps.networks import Zoom


@pytest.mark.parametrize("factor", [0.25, 0.4, 1, 1.5, 3])
def test_resampling_agrees_with_pillow_away_from_the_edge(factor):
    pixels = np.random.default_rng(0).random((40, 60), np.float32)
    size = (round(60 * factor), round(40 * factor))
    expected = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
    found = Zoom(factor).resample(pixels)
    np.testing.assert_allclose(found[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)


def test_a_ramp_is_read_at_the_positions_that_the_grid_states():
    zoom, window = Zoom(1.7), Window(0, 5, 103, 140)
    ramp = np.tile(np.arange(103, 140), (5, 1))
    own = zoom.window(window)
    positions = zoom.to_image(np.arange(own.x0, own.x1))
    np.testing.assert_allclose(zoom.resample(ramp, window)[0, 1:-1], positions[1:-1], rtol=1e-6)
    np.testing.assert_allclose(zoom.to_model(positions), np.arange(own.x0, own.x1))


@given(
    factor=st.floats(0.1, 5), y=st.integers(0, 90), x=st.integers(0, 100), side=st.integers(1, 9)
)
def test_a_window_with_its_halo_comes_back_as_from_the_whole_image(factor, y, x, side):
    pixels, zoom = np.random.default_rng(0).random((2, 91, 101)), Zoom(factor)
    whole = Window.covering(pixels.shape)
    core = Window(y, y + side, x, x + side).clip(whole)
    padded = core.grow(zoom.halo_px(0)).clip(whole)
    expected, found = (
        zoom.restore(zoom.resample(pixels[:, *each.slices], each), each)[:, *core.within(each)]
        for each in (whole, padded)
    )
    np.testing.assert_array_equal(found, expected)
