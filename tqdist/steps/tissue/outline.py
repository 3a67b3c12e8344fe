"""From the pixels that differ from the glass to pieces of tissue."""

import numpy as np

from tqdist.raster import Array
from tqdist.steps.tissue.shapes import close, fill_holes, grow, pieces, rim

# Lengths are shares of the scanned area's side, and areas shares of that area.
CRACK = 0.004
NEIGHBOURHOOD = 0.05
SOLID_PIECE = 0.01
MOST_DUST = 0.005
MOST_GLOWING_SPECKS = 12
LARGEST_HOLE = 0.15


def outline(signal: Array, scanned: Array, *, speck_px: float, brightfield: bool) -> Array:
    """Return the tissue: tight around solid pieces, and generous around scattered cells.

    Pieces under `speck_px` are dust if they lie far from solid tissue, or are all there is.
    """
    side_px = float(np.sqrt(scanned.sum()))
    near_px = NEIGHBOURHOOD * side_px
    joined = close(signal, max(1.5, CRACK * side_px))
    labels, areas_px = pieces(joined)
    if _is_only_dust(areas_px[1:], speck_px, side_px**2, brightfield=brightfield):
        return np.zeros_like(signal)
    if _is_scattered(areas_px[1:], speck_px, side_px**2):
        tissue = fill_holes(grow(close(joined, near_px), max(3, near_px / 4)), 1)
    else:
        sizeable = (areas_px >= max(speck_px, 1))[labels]
        near = np.bincount(labels[grow(sizeable, near_px / 2)], minlength=len(areas_px)) > 0
        tissue = fill_holes(joined & near[labels], LARGEST_HOLE)
    return scanned if _fills_the_field(tissue, scanned, near_px) else tissue & scanned


def _is_only_dust(areas_px: Array, speck_px: float, field_px: float, *, brightfield: bool) -> bool:
    few = brightfield or len(areas_px) <= MOST_GLOWING_SPECKS
    return bool(few and (areas_px < speck_px).all() and areas_px.sum() < MOST_DUST * field_px)


def _is_scattered(areas_px: Array, speck_px: float, field_px: float) -> bool:
    solid = areas_px >= SOLID_PIECE * field_px
    return bool(
        areas_px[solid].sum() < 0.5 * areas_px.sum()
        and (len(areas_px) > MOST_GLOWING_SPECKS or speck_px == 0)
    )


def _fills_the_field(tissue: Array, scanned: Array, near_px: float) -> bool:
    """Return whether tissue runs off the image all round, so that its gaps are not glass."""
    return bool(grow(tissue, near_px / 2)[rim(scanned, 1)].mean() > 0.75)
