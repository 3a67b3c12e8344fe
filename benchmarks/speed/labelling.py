"""Labelling and measuring 105 megapixels in 64 chunks, beside dask-image and whole-image SciPy.

Each route runs in a process of its own: `python -m benchmarks.speed.labelling ROUTE`.
"""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.measure import cost_of
from benchmarks.speed.bench import Bench, Cpu, Row, less_cpu, over_floor

CHUNK_PX, THRESHOLD = 1280, 1100
EIGHT = np.ones((3, 3), bool)


def rows(bench: Bench) -> Iterator[Row]:
    """Yield a row for each peer, having checked that all found the same objects."""
    found = {route: json.loads(cost_of("-m", __name__, route).output) for route in ROUTES}
    ours, chunked, whole = (Cpu(found[route].pop()) for route in ROUTES)
    for answer in found.values():
        np.testing.assert_allclose(answer, found["scipy"])
    yield less_cpu("label and measure", "dask-image, 64 chunks", ours, chunked, "20 ×")
    yield over_floor("label and measure", "SciPy, whole image", ours, whole, aim="3 ×")


def with_tqdist(plane: np.ndarray) -> np.ndarray:
    """Return each object's area, y, x and mean, as rows."""
    from tqdist.raster import InMemory
    from tqdist.tiles import Tiles
    from tqdist.tiles.labelling import label
    from tqdist.tiles.measuring import measure

    tiles, pixels = Tiles(CHUNK_PX), InMemory(plane)
    labels, _ = label(tiles, tiles.map(lambda each: each > THRESHOLD, pixels, dtype=bool))
    return measure(tiles, labels, pixels)[["area_px", "y_px", "x_px", "mean_0"]].to_numpy().T


def with_dask_image(plane: np.ndarray) -> np.ndarray:
    """Label with dask-image. Its own measurements make tasks for every object, and never end."""
    import dask.array as da
    from dask_image import ndmeasure

    labels, _ = ndmeasure.label(da.from_array(plane, CHUNK_PX, name=False) > THRESHOLD, EIGHT)
    return _measured(labels.compute(scheduler="synchronous"), plane)


def with_scipy(plane: np.ndarray) -> np.ndarray:
    """Label the whole image at once."""
    from scipy import ndimage as ndi

    return _measured(ndi.label(plane > THRESHOLD, EIGHT)[0], plane)


def _measured(labels: np.ndarray, plane: np.ndarray) -> np.ndarray:
    y, x = np.nonzero(labels)
    ids = labels[y, x]
    area, *sums = (np.bincount(ids, weights)[1:] for weights in (None, y, x, plane[y, x]))
    return np.array([area, *(each / area for each in sums)])


def _time(route: str) -> None:
    import cv2

    cv2.setNumThreads(0)
    noise = np.random.default_rng(0).normal(1000, 100, (CHUNK_PX, CHUNK_PX)).astype(np.uint16)
    plane = cv2.resize(noise, None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    ROUTES[route](plane[: CHUNK_PX + 9, : CHUNK_PX + 9])  # Imports are not timed.
    start_s = time.process_time()
    table = ROUTES[route](plane)
    print(json.dumps([table.shape[1], *table.sum(axis=1), time.process_time() - start_s]))


ROUTES = {"tqdist": with_tqdist, "dask-image": with_dask_image, "scipy": with_scipy}

if __name__ == "__main__":
    _time(sys.argv[1])
