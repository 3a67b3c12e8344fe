import numpy as np
import pytest
from scipy.optimize import nnls

from tqdist.steps.unmix.solver import unmix


@pytest.mark.parametrize(("bands", "dyes"), [(1, 1), (4, 4), (35, 8), (40, 24), (90, 62)])
@pytest.mark.parametrize("likeness", [0, 10], ids=["distinct", "alike"])
def test_amounts_are_those_of_scipys_nnls(bands, dyes, likeness):
    rng = np.random.default_rng(dyes)
    spectra = (rng.random((bands, dyes)) + likeness) * np.geomspace(1, 1000, dyes)
    truth = rng.random((dyes, 300)) * (rng.random((dyes, 300)) < 0.4) / spectra.max(axis=0)[:, None]
    noise = rng.normal(0, 0.05, (bands, 300)) * (np.arange(300) % 2)
    cube, weights = (spectra @ truth + noise + 2).astype(np.float32), rng.uniform(0.5, 2, bands)
    expected = [
        nnls(spectra * weights[:, None], (y - 2) * weights)[0] for y in cube.T.astype(float)
    ]
    found = unmix(cube[:, None], spectra, weights, dark=2)[:, 0]
    scale = spectra.max(axis=0)
    np.testing.assert_allclose(found.T * scale, expected * scale, atol=1e-6, rtol=1e-6)
    assert found.min() >= 0


def test_blank_pixels_stay_blank_and_unknown_ones_unknown():
    cube = np.array([[[0, np.nan, np.inf, 3]], [[0, 1, 1, 1]]], np.float32)
    found = unmix(cube, np.array([[1.0, 1], [0, 1]]))[:, 0]
    np.testing.assert_allclose(found, [[0, np.nan, np.nan, 2], [0, np.nan, np.nan, 1]])
