"""Exact non-negative least squares for every pixel of a cube.

With G = SᵀS and b = Sᵀy, the best amounts x satisfy Gx - w = b, where x and w are not negative and
no dye has both. Guess which dyes are present, solve for their x and the others' w, and change the
guess for those that come out negative: block principal pivoting (Júdice and Pires, 1994). Pixels
share a few hundred guesses, so each one's inverse is kept, and a try costs one small product.
"""

import numpy as np

from tqdist.compiling import compiled_with
from tqdist.raster import Array

_CACHE_BYTES = 16 * 2**20
_RUN_PX = 256
_BOLD_TRIES = 3
_MOST_TRIES = 10_000
_ROUNDING = 1e-14

_compiled = compiled_with(error_model="numpy")


def unmix(cube: Array, spectra: Array, weights: Array | None = None, dark: float = 0.0) -> Array:
    """Return the (dye, y, x) float32 amounts, none negative, that best explain a (band, y, x) cube.

    `spectra` is (band, dye), of full rank. Each pixel y gets the x that minimises the length of
    `weights * (spectra @ x - (y - dark))`. A pixel with a value that is not finite gets NaN.
    """
    bands, dyes = spectra.shape
    scale = np.ones((bands, 1)) if weights is None else weights[:, None]
    lengths = np.linalg.norm(spectra * scale, axis=0)
    unit = spectra * scale / lengths  # So that one tolerance suits bright dyes and dim ones.
    counts = np.ascontiguousarray(cube, np.float32 if cube.dtype == np.float16 else None).view()
    counts.flags.writeable = False  # Or numba would compile once for each kind of array.
    amounts = np.empty((dyes, *cube.shape[1:]), np.float32)
    _solve_all(
        counts.reshape(bands, -1),
        float(dark),
        np.ascontiguousarray(unit * scale),
        unit.T @ unit,
        1 / lengths,
        amounts.reshape(dyes, -1),
    )
    return amounts


@_compiled
def _solve_all(
    counts: Array, dark: float, basis: Array, gram: Array, gains: Array, amounts: Array
) -> None:
    dyes = len(gram)
    slots = min(2**dyes, _CACHE_BYTES // gram.nbytes) | 1
    guesses, inverses = np.full(slots, -1), np.empty((slots, dyes, dyes))
    projections = np.empty((dyes, _RUN_PX))
    for start in range(0, counts.shape[1], _RUN_PX):
        length = min(_RUN_PX, counts.shape[1] - start)
        _project(counts, start, length, dark, basis, projections)
        _solve(projections, length, gram, guesses, inverses)
        for dye in range(dyes):
            for pixel in range(length):
                amounts[dye, start + pixel] = projections[dye, pixel] * gains[dye]


@_compiled
def _project(
    counts: Array, start: int, length: int, dark: float, basis: Array, projections: Array
) -> None:
    """Find b for a run of pixels. BLAS would round differently with the shape of the tile."""
    projections[:] = 0
    for band in range(len(basis)):
        values = counts[band, start : start + length]
        for dye in range(len(projections)):
            row, weight = projections[dye], basis[band, dye]
            for pixel in range(length):
                row[pixel] += weight * (values[pixel] - dark)


@_compiled
def _solve(b: Array, length: int, gram: Array, guesses: Array, inverses: Array) -> None:
    """Replace each b of a (dye, pixel) run with its x. `guesses` says what `inverses` holds."""
    dyes, solution = len(gram), np.empty(len(gram))
    for pixel in range(length):
        present, size = 0, 0.0
        for dye in range(dyes):
            present |= (b[dye, pixel] > 0) << dye
            size += abs(b[dye, pixel])
        fewest, patience = dyes + 1, _BOLD_TRIES
        for _ in range(_MOST_TRIES):
            slot = present if present < len(guesses) else present % len(guesses)
            if guesses[slot] != present:
                guesses[slot] = present
                _invert(gram, present, inverses[slot])
            wrong = count = last = 0
            for dye in range(dyes):
                value = 0.0
                for other in range(dyes):
                    value += inverses[np.uint64(slot), dye, other] * b[other, pixel]
                solution[dye], is_wrong = value, value < -_ROUNDING * size
                wrong, count = wrong | is_wrong << dye, count + is_wrong
                last = max(last, is_wrong * dye)
            if not wrong:
                break
            fewest, patience = (count, _BOLD_TRIES) if count < fewest else (fewest, patience - 1)
            # Changing all at once can go round in a circle. Changing only the last one cannot.
            present ^= wrong if patience >= 0 else 1 << last
        for dye in range(dyes):
            amount = max(solution[dye], 0.0) * (present >> dye & 1)
            b[dye, pixel] = amount if np.isfinite(size) else np.nan


@_compiled
def _invert(gram: Array, present: int, inverse: Array) -> None:
    """Find the matrix that turns b into x for the dyes that are present, and w for the others."""
    dyes = len(gram)
    for cell in np.ndindex(dyes, dyes):
        inverse[cell] = gram[cell]
    for pivot in range(dyes):
        if present >> pivot & 1:  # Exchange this x with its b, as in Gauss-Jordan elimination.
            scale = 1 / inverse[pivot, pivot]
            inverse[pivot, pivot] = -1
            for column in range(dyes):
                inverse[pivot, column] *= -scale
            for row in range(dyes):
                if row != pivot:
                    factor, inverse[row, pivot] = inverse[row, pivot], 0
                    for column in range(dyes):
                        inverse[row, column] += factor * inverse[pivot, column]
    for absent in range(dyes):
        if not present >> absent & 1:
            inverse[:, absent] = 0
            inverse[absent, absent] = -1
