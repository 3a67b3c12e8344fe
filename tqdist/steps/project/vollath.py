"""Vollath's F4 autocorrelation, and the choice of planes that follows from it."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tqdist.raster import Array

F4_REACH_PX = 1
_HALF_MANTISSA = 2.0**26


def doubled_f4_terms(pixels: Array) -> Array:
    """Return each pixel's share of twice F4, along the rows of a (..., y, x) array.

    F4 is Σ I(x) I(x+1) − Σ I(x) I(x+2). Twice that is the squared differences two pixels apart
    less those one apart, plus the squared brightness of the edge columns. We leave those columns
    out: one bright nucleus on the image's edge would outweigh all the detail.
    """
    whole_numbers = pixels.dtype.kind in "biu" and pixels.dtype.itemsize <= 2
    values = pixels.astype(np.int64 if whole_numbers else np.float64)
    terms = np.zeros_like(values)
    left, middle, right = values[..., :-2], values[..., 1:-1], values[..., 2:]
    with np.errstate(invalid="ignore"):
        terms[..., 1:-1] = (right - left) ** 2 - (middle - left) ** 2
    return terms if whole_numbers else np.nan_to_num(terms, posinf=0, neginf=0)


def exact_sum(terms: Array) -> Fraction:
    """Return a sum without rounding, so that tiles add up to the same total however cut."""
    if terms.dtype.kind == "i":
        return Fraction(sum(terms.sum(axis=-1).ravel().tolist()))
    mantissas, exponents = np.frexp(terms.ravel())
    lowest = int(exponents.min())
    low, high = np.modf(mantissas * _HALF_MANTISSA)
    # Halves of mantissas that share an exponent add up exactly in a float.
    sums = (np.bincount(exponents - lowest, half) for half in (high, low))
    total = sum(Fraction(part) * 2**shift for half in sums for shift, part in enumerate(half))
    return total * Fraction(2) ** lowest / Fraction(_HALF_MANTISSA)


def sharpest_run(scores: Sequence[Fraction], count: int) -> range:
    """Return the `count` consecutive planes with the highest total; the lowest of equals."""
    count = min(count, len(scores))
    first = max(range(len(scores) - count + 1), key=lambda z: sum(scores[z : z + count]))
    return range(first, first + count)


def around_peak(scores: Sequence[Fraction], count: int) -> range:
    """Return `count` planes around the sharpest, the odd one above it, cut at the stack's ends."""
    peak = sharpest_run(scores, 1).start
    return range(max(0, peak - (count - 1) // 2), min(len(scores), peak + count // 2 + 1))
