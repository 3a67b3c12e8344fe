"""The label image: each focus out to half its height."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tqdist.compiling import compiled
from tqdist.raster import Array, Enlarged, Held, Window
from tqdist.steps.foci.rings import SECTORS


class Painted(Held):
    """Star-shaped outlines on tissue, filled with their ids. A shared pixel goes to the nearer."""

    def __init__(self, points: Array, radii_px: Array, ids: Array, tissue: Enlarged) -> None:
        self.points, self.radii_px, self.ids = points, radii_px.clip(min=1), ids
        self.tissue, self.shape, self.dtype = tissue, tissue.shape, np.dtype(np.uint32)
        self.reaches_px = self.radii_px.max(axis=1, keepdims=True)

    def reader(self, window: Window) -> Callable[[], Array]:
        """Send only the foci that reach the window."""
        reaches = (self.points + self.reaches_px >= (window.y0, window.x0)) & (
            self.points - self.reaches_px < (window.y1, window.x1)
        )
        foci = (each[reaches.all(axis=1)] for each in (self.points, self.radii_px, self.ids))
        return partial(_paint, window, self.tissue.under(window), self.tissue.factor, *foci)


def _paint(
    window: Window, tissue: Array, factor: int, points: Array, radii_px: Array, ids: Array
) -> Array:
    labels, reaches = np.zeros(window.shape, np.uint32), radii_px.max(axis=1, keepdims=True)
    corner = np.array([window.y0, window.x0])
    boxes = (np.ceil([points - reaches, points + reaches + 1]) - corner).clip(0, window.shape)
    _fill(labels, corner, boxes.astype(int), points, radii_px)
    _rename(labels, corner % factor, boxes.astype(int), ids, np.ascontiguousarray(tissue), factor)
    return labels


@compiled
def _fill(labels: Array, corner: Array, boxes: Array, points: Array, radii_px: Array) -> None:
    """Give each pixel the complement of its focus's row, which no id can equal."""
    for row, radii in enumerate(radii_px):
        for y in range(boxes[0, row, 0], boxes[1, row, 0]):
            for x in range(boxes[0, row, 1], boxes[1, row, 1]):
                dy, dx = y + corner[0] - points[row, 0], x + corner[1] - points[row, 1]
                sector, share = divmod(np.arctan2(dy, dx) * SECTORS / (2 * np.pi), 1)
                edge = radii[int(sector)] * (1 - share) + radii[int(sector) + 1] * share
                if labels[y, x]:
                    rival = points[np.uint32(~labels[y, x])]
                    edge = min(edge, np.hypot(y + corner[0] - rival[0], x + corner[1] - rival[1]))
                if dy * dy + dx * dx <= edge * edge:
                    labels[y, x] = ~row


@compiled
def _rename(
    labels: Array, offset: Array, boxes: Array, ids: Array, tissue: Array, factor: int
) -> None:
    for row in range(len(ids)):
        for y in range(boxes[0, row, 0], boxes[1, row, 0]):
            for x in range(boxes[0, row, 1], boxes[1, row, 1]):
                if labels[y, x] == np.uint32(~row):
                    is_tissue = tissue[(y + offset[0]) // factor, (x + offset[1]) // factor]
                    labels[y, x] = ids[row] if is_tissue else 0
