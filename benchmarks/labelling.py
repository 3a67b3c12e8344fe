"""Connected components in 64 chunks: CPU time against dask-image and whole-image SciPy."""

import time

import dask.array as da
import numpy as np
from dask_image import ndmeasure
from scipy import ndimage as ndi

from tqdist.raster import InMemory
from tqdist.tiles import Tiles
from tqdist.tiles.labelling import label

SIDE_PX, CHUNK_PX = 2048, 256
EIGHT = np.ones((3, 3), bool)


def with_scipy(mask: np.ndarray) -> np.ndarray:
    """Label the whole image at once."""
    return ndi.label(mask, EIGHT)[0]


def with_tqdist(mask: np.ndarray) -> np.ndarray:
    """Label in tiles, and read every label."""
    tiles = Tiles(CHUNK_PX)
    return tiles.load(label(tiles, InMemory(mask))[0])


def with_dask_image(mask: np.ndarray) -> np.ndarray:
    """Label in the same chunks, on the same scheduler."""
    return ndmeasure.label(da.from_array(mask, CHUNK_PX), EIGHT)[0].compute(scheduler="synchronous")


def main() -> None:
    """Print the table."""
    mask = ndi.gaussian_filter(np.random.default_rng(0).normal(size=(SIDE_PX,) * 2), 3) > 0.05
    expected, costs = with_scipy(mask), {}
    print("| Labelling | CPU s | Times tqdist | Objects | SciPy's ids |\n" + "|---" * 5 + "|")
    routes = {
        "tqdist": with_tqdist,
        "SciPy, whole image": with_scipy,
        "dask-image": with_dask_image,
    }
    for name, route in routes.items():
        route(mask[: CHUNK_PX + 1, : CHUNK_PX + 1])  # Imports are not timed.
        start = time.process_time()
        labels = route(mask)
        costs[name] = time.process_time() - start
        same = "yes" if np.array_equal(labels, expected) else "no"
        ratio = costs[name] / costs["tqdist"]
        print(f"| {name} | {costs[name]:.2f} | {ratio:.1f} | {labels.max()} | {same} |")


if __name__ == "__main__":
    main()
