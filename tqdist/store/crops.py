"""The pixels around one object."""

from typing import TYPE_CHECKING

import numpy as np

from tqdist.image import Image, Shape, with_coordinates
from tqdist.raster import Raster, Window

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

BOX = ("y0_px", "y1_px", "x0_px", "x1_px")
FIRST_REACH_PX = 32
LAST_REACH_PX = 4096


def box_of(row: "pd.Series", labels: Raster | None) -> Window:
    """Return the rectangle that holds an object: its table's, its label's, or its one pixel."""
    if all(edge in row for edge in BOX):
        return Window(*(int(row[edge]) for edge in BOX))
    y, x = (int(np.floor(row[axis] + 0.5)) for axis in ("y_px", "x_px"))
    box = centre = Window(y, y + 1, x, x + 1)
    reach_px = FIRST_REACH_PX
    while labels is not None and reach_px <= LAST_REACH_PX:
        whole = Window.covering(labels.shape)
        window = centre.grow(reach_px).clip(whole)
        own = labels.read(window) == row["label"]
        if own.any():
            ys, xs = window.y0 + np.flatnonzero(own.any(1)), window.x0 + np.flatnonzero(own.any(0))
            box = Window(int(ys[0]), int(ys[-1]) + 1, int(xs[0]), int(xs[-1]) + 1)
            if (ring := box.grow(1).clip(whole)) == ring.clip(window):
                break
        reach_px *= 2
    return box


def crop(image: Image, window: Window, level: int) -> "xr.DataArray":
    """Return a window of one level, loaded, with the coordinates that `Image.pixels` gives it."""
    source, info = image.level(level), image.info
    channels = range(info.shape.c)
    planes = [
        np.stack([source.read(t, z, channels, window) for z in range(info.shape.z)], axis=1)
        for t in range(info.shape.t)
    ]
    shown = tuple(slice(None) if axis in info.axes else 0 for axis in Shape._fields)
    cropped = with_coordinates(np.stack(planes)[shown], info.axes, info, level)
    for axis, first in (("y", window.y0), ("x", window.x0)):
        step, origin = info.level_grid(level)[axis]
        places = origin + step * (first + np.arange(cropped.sizes[axis]))
        cropped[axis] = (axis, places, cropped[axis].attrs)
    return cropped
