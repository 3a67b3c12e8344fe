"""The candidates of `foci` and their features, by the tests' SciPy and scikit-image kernels.

It is spared much of the step: it does not outline, classify or label. It finds each h by
bisection, as the extended maxima give no other way, or with 0 bisections is told them.
`python -m benchmarks.speed.plain_foci ARRAY FOLDER SHARE_OF_THE_IMAGE BISECTIONS H...`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from scipy import ndimage as ndi
from skimage.transform import downscale_local_mean

from tests.steps.foci import reference
from tqdist.steps.foci.rings import EDGES, SECTORS

RADIUS_PX = 15
REACH_PX = int(EDGES[-1] * RADIUS_PX)


def main(array: Path, folder: Path, share: float, bisections: float, *depths: float) -> None:
    """Write the table of candidates in the image's corner. Like tqdist, search it halved."""
    pixels = zarr.open_array(array, mode="r")
    height, width = (int(side * share**0.5) // 2 * 2 for side in pixels.shape[-2:])
    plane = downscale_local_mean(pixels[..., :height, :width].squeeze(), 2)
    smoothed = reference.smoothed(plane, 5)
    flow = reference.flow_by_convolution(smoothed, RADIUS_PX)
    curvatures = [-ndi.gaussian_laplace(plane, part * RADIUS_PX) for part in (0.35, 0.18)]
    branches = zip((smoothed, flow, *curvatures), depths, strict=True)
    centres = np.hstack([_centres(each, _fit(each, h, int(bisections))) for each, h in branches])
    table = pd.DataFrame(_dartboards(plane, centres.astype(int))).rename(columns=str)
    y, x = 2 * centres + 0.5
    table.assign(y_px=y, x_px=x).to_parquet(folder / "objects.parquet")


def _caps(relief: np.ndarray, h: float) -> tuple[np.ndarray, int]:
    return ndi.label(reference.extended_maxima(relief, h), np.ones((3, 3)))


def _fit(relief: np.ndarray, h: float, bisections: int) -> float:
    """Return the h, within eight times the given one, that gives a candidate per four discs."""
    wanted, low, high = relief.size / (4 * np.pi * RADIUS_PX**2), h / 8, h * 8
    for _ in range(bisections):
        low, high = (h, high) if _caps(relief, h)[1] >= wanted else (low, h)
        h = np.sqrt(low * high)
    return h


def _centres(relief: np.ndarray, h: float) -> np.ndarray:
    caps, _ = _caps(relief, h)
    y, x = np.nonzero(caps)
    area, *sums = (np.bincount(caps[y, x], weights)[1:] for weights in (None, y, x))
    return np.array(sums) / area


def _dartboards(plane: np.ndarray, centres: np.ndarray) -> list[np.ndarray]:
    """Return the mean and mean square of each ring's sectors, around each centre."""
    dy, dx = np.mgrid[-REACH_PX : REACH_PX + 1, -REACH_PX : REACH_PX + 1]
    sector = np.rint(np.arctan2(dy, dx) / (2 * np.pi) * SECTORS).astype(int) % SECTORS
    ring = np.digitize(np.hypot(dy, dx), EDGES * RADIUS_PX)
    cells = (ring * SECTORS + sector).ravel()
    padded, sizes = np.pad(plane, REACH_PX, "reflect"), np.bincount(cells).clip(min=1)
    patches = (padded[y : y + len(dy), x : x + len(dy)].ravel() for y, x in centres.T)
    return [np.ravel([np.bincount(cells, each**n) / sizes for n in (1, 2)]) for each in patches]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *map(float, sys.argv[3:]))
