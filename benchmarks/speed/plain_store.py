"""How the plain pipelines read and write: zarr-python, with the layout and codec of a store."""

from pathlib import Path

import numpy as np
import zarr


def read(array: Path) -> np.ndarray:
    """Return a whole array, without its axes of length one."""
    return zarr.open_array(array, mode="r")[:].squeeze()


def write(array: Path, pixels: np.ndarray) -> None:
    """Write full resolution alone. tqdist also writes each image's pyramid."""
    lead = (1,) * (pixels.ndim - 2)
    layout = {"chunks": (*lead, 512, 512), "shards": (*lead, 2048, 2048)}
    zarr.create_array(array, data=pixels, compressors=zarr.codecs.ZstdCodec(level=1), **layout)


def by_size(labels: np.ndarray, least_px: int, most_px: float = np.inf) -> np.ndarray:
    """Keep the objects of a size, and number them from 1."""
    areas = np.bincount(labels.ravel())
    kept = (least_px <= areas) & (areas <= most_px)
    kept[0] = False
    return (kept * kept.cumsum()).astype(np.uint32)[labels]
