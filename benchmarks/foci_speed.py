"""CPU time of the `foci` step against the same method in plain SciPy and scikit-image."""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage as ndi
from skimage.transform import downscale_local_mean

from tqdist.image import Image
from tqdist.steps.foci import Foci
from tqdist.steps.foci.phantom import PIXEL_SIZE_UM, Phantom, simulate
from tqdist.steps.foci.rings import EDGES, SECTORS
from tqdist.tiles import Tiles
from tqdist.tiles.pyramid import with_all_levels

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.steps.foci import reference

RADIUS_PX, BISECTIONS, SIDE_MM = 15, 6, 7


def ours(pixels):
    """Run the whole step, from the outline to the labels."""
    image = with_all_levels(Image.from_array(pixels, pixel_size_um=PIXEL_SIZE_UM))
    return Foci().measure(image, {}, Tiles())


def plain(pixels, depths, bisections):
    """Find and measure the candidates on the same halved image. It does not classify or label."""
    plane = downscale_local_mean(pixels, 2)
    smoothed = reference.smoothed(plane, 5)
    flow = reference.flow_by_convolution(smoothed, RADIUS_PX)
    curvatures = [-ndi.gaussian_laplace(plane, share * RADIUS_PX) for share in (0.35, 0.18)]
    centres = [np.mgrid[: len(plane) - 1 : 39j, : len(plane) - 1 : 39j].reshape(2, -1).T]
    for relief, h in zip((smoothed, flow, *curvatures), depths.values(), strict=True):
        low, high = h / 8, h * 8
        for _ in range(bisections):
            h = np.sqrt(low * high)
            count = ndi.label(reference.extended_maxima(relief, h))[1]
            low, high = (h, high) if count >= 4 * SIDE_MM**2 else (low, h)
        caps, count = ndi.label(reference.extended_maxima(relief, h), np.ones((3, 3)))
        centres.append(ndi.center_of_mass(caps > 0, caps, range(1, count + 1)))
    return dartboards(plane, np.concatenate(centres).astype(int))


def dartboards(plane, centres):
    """Return the mean and SD of each ring's sectors around each centre."""
    reach = int(EDGES[-1] * RADIUS_PX)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    sector = np.rint(np.arctan2(dy, dx) / (2 * np.pi) * SECTORS).astype(int) % SECTORS
    cells = (np.digitize(np.hypot(dy, dx), EDGES * RADIUS_PX) * SECTORS + sector).ravel()
    padded, sizes = np.pad(plane, reach, "reflect"), np.bincount(cells).clip(min=1)
    patches = (padded[y : y + len(dy), x : x + len(dy)].ravel() for y, x in centres)
    return [[np.bincount(cells, each**power) / sizes for power in (1, 2)] for each in patches]


def cpu_s(function, *arguments):
    """Return the CPU time of one call."""
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


if __name__ == "__main__":
    cv2.setNumThreads(0)
    slab = simulate(Phantom(side_mm=SIDE_MM), 5000).pixels
    fitted = ours(slab).fitted["h"]
    own_s = min(cpu_s(ours, slab) for _ in range(2))
    print(f"| {slab.size / 1e6:.1f} megapixels | CPU s | Ratio |\n|---|---|---|")
    print(f"| tqdist | {own_s:.2f} | 1 |", flush=True)
    for name, steps in (("plain, told each h", 0), ("plain, finding h by bisection", BISECTIONS)):
        plain_s = cpu_s(plain, slab, fitted, steps)
        print(f"| {name} | {plain_s:.2f} | {plain_s / own_s:.1f} |", flush=True)
