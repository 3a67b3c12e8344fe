"""From the pixels that differ from the glass to pieces of tissue."""

from dataclasses import dataclass

import cv2
import numpy as np

from tqdist.raster import Array
from tqdist.steps.tissue.shapes import close, fill_holes, grow, pieces, rim

# Lengths are shares of the scanned area's side, and areas shares of that area.
CRACK = 0.004
NEIGHBOURHOOD = 0.05
SOLID_PIECE = 0.01
MOST_DUST = 0.005

MANY_PIECES = 12
MARGIN_PX = 3
LARGEST_HOLE = 0.15
"""As a share of the piece around it. Anything larger is a lumen."""


@dataclass(frozen=True)
class Outliner:
    """Draws tightly around solid pieces, and generously around scattered cells."""

    scanned: Array
    speck_px: float
    """Smaller pieces are dust, if they lie far from solid tissue or are all there is."""
    brightfield: bool
    whole_slide: bool

    def outline(self, signal: Array) -> Array:
        """Return the tissue, given the pixels that differ from the glass."""
        field_px = int(self.scanned.sum())
        near_px = NEIGHBOURHOOD * field_px**0.5
        joined = close(signal, max(1.5, CRACK * field_px**0.5))
        labels, areas_px = pieces(joined)
        if self._is_only_dust(areas_px[1:], field_px):
            return np.zeros_like(signal)
        if self._is_scattered(areas_px[1:], field_px):
            tissue = fill_holes(grow(close(joined, near_px), max(MARGIN_PX, near_px / 4)), 1)
        else:
            around = grow((areas_px >= max(self.speck_px, 1))[labels], near_px / 2)
            kept = np.bincount(labels[around], minlength=len(areas_px)) > 0
            tissue = fill_holes(joined & kept[labels], LARGEST_HOLE)
            if len(areas_px) > MANY_PIECES and not (self.brightfield or self.whole_slide):
                tissue = grow(tissue, MARGIN_PX)  # These are cells, whose dim rims count too.
        return self.scanned if self._fills_the_field(tissue) else tissue & self.scanned

    def _is_only_dust(self, areas_px: Array, field_px: int) -> bool:
        few = self.brightfield or len(areas_px) < MANY_PIECES
        small = (areas_px < self.speck_px).all() and areas_px.sum() < MOST_DUST * field_px
        return bool(few and small)

    def _is_scattered(self, areas_px: Array, field_px: int) -> bool:
        if self.speck_px and len(areas_px) < MANY_PIECES:
            return False
        solid = areas_px >= ((self.whole_slide and self.speck_px) or SOLID_PIECE * field_px)
        return bool(areas_px[solid].sum() < 0.5 * areas_px.sum())

    def _fills_the_field(self, tissue: Array) -> bool:
        """Return whether tissue runs off the image all round, so that its gaps are not glass."""
        edge = rim(self.scanned, 1)
        if self.whole_slide:
            return bool(tissue[edge].mean() > 0.9)
        # The cut edges of cells, all round a field, span it; a strip of tissue does not.
        spans = _hull_area_px(tissue & edge) > 0.65 * self.scanned.sum()
        return bool(spans) and not self._is_a_section_on_glass(tissue)

    def _is_a_section_on_glass(self, tissue: Array) -> bool:
        """Return whether one compact piece leaves much of the field clear. Cells lie raggedly."""
        labels, areas_px = pieces(tissue)
        hull_px = _hull_area_px(labels == areas_px.argmax())
        is_compact = areas_px.max() > max(0.95 * areas_px.sum(), 0.9 * hull_px)
        return bool(is_compact and hull_px < 0.85 * self.scanned.sum())


def _hull_area_px(mask: Array) -> float:
    points = cv2.findNonZero(mask.view(np.uint8))
    return cv2.contourArea(cv2.convexHull(points)) if mask.any() else 0
