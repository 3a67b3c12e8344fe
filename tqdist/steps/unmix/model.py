"""How one image's counts come from its dyes, and how well that explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan
from typing import Literal

import numpy as np

from tqdist.raster import Array

GOOD_FIT = 0.02


@dataclass(frozen=True)
class Model:
    """A (band, dye) library at one image's exposures."""

    rates: Array
    exposures: Array
    fit: Literal["counts", "rates"]
    dark_counts: float

    @property
    def spectra(self) -> Array:
        """What one unit of each dye adds to each band's counts."""
        return np.asarray(self.rates * self.exposures[:, None])

    @property
    def weights(self) -> Array:
        """How much each band's error matters."""
        return 1 / self.exposures if self.fit == "rates" else np.ones(len(self.exposures))

    def amounts(self, cube: Array) -> Array:
        """Return the (dye, ...) amounts in (band, ...) counts."""
        from tqdist.steps.unmix.solver import unmix

        return unmix(cube, self.spectra, self.weights, self.dark_counts)

    def misfit(self, cube: Array) -> float:
        """Return the length of what the library leaves unexplained, as a share of the signal's."""
        cube = cube[:, np.isfinite(cube).all(axis=0) & cube.any(axis=0)]
        signal = cube.astype(float) - self.dark_counts
        rest = signal - self.spectra @ self.amounts(cube)
        return float(np.linalg.norm(rest) / np.linalg.norm(signal)) if signal.any() else nan


def first_that_fits(models: Sequence[Model], cube: Array) -> tuple[Model, float]:
    """Return the first model with its misfit, unless another leaves under half as much.

    A table cannot say whether its spectra are per unit of exposure or in plain counts. With
    hardly more bands than dyes anything fits, so a small misfit always stands.
    """
    fits = [(model, model.misfit(cube)) for model in models]
    enough = max(2 * min(misfit for _, misfit in fits), GOOD_FIT)
    return next((each for each in fits if each[1] <= enough), fits[0])
