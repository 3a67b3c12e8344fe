"""CPU time of `foci` from store to store, against the method in plain SciPy and scikit-image."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr
from scipy import ndimage as ndi
from skimage.draw import polygon
from skimage.measure import regionprops_table
from skimage.transform import downscale_local_mean

import tqdist
from tqdist.image import Image
from tqdist.steps.foci import Foci, features
from tqdist.steps.foci.candidates import Candidates
from tqdist.steps.foci.choosing import choose, overruled
from tqdist.steps.foci.model import built_in, load_model
from tqdist.steps.foci.noise import Backdrop, significance
from tqdist.steps.foci.phantom import PIXEL_SIZE_UM, Phantom, write_phantoms
from tqdist.steps.foci.rim import Boards
from tqdist.steps.foci.rings import EDGES, SECTORS
from tqdist.steps.matching import match_points
from tqdist.tiles import Tiles
from tqdist.tiles.pyramid import with_all_levels

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.steps.foci import reference

RADIUS_PX, BISECTIONS, SEED = 15, 6, 5000
"""The radius is that on the halved image."""


def ours(scans, store):
    """Convert the scans, then return the step's CPU time and its points."""
    tqdist.convert(scans, store)
    seconds, stack = timed(tqdist.run, ["foci"], None, store, workers=1)
    return seconds, stack.objects("foci")[["y_px", "x_px"]].to_numpy()


def plain(image, output, depths, bisections):
    """Find, classify, label and measure the foci. It traces no outline and writes one level."""
    pixels = zarr.open_array(image)[:].squeeze()
    plane = downscale_local_mean(reference.without_hot_pixels(pixels.astype(float), 1), 2)
    smoothed = reference.smoothed(plane, 5)
    flow = reference.flow_by_convolution(smoothed, RADIUS_PX)
    curvatures = [-ndi.gaussian_laplace(plane, share * RADIUS_PX) for share in (0.35, 0.18)]
    reliefs = zip((smoothed, flow, *curvatures), depths.values(), strict=True)
    centres = np.concatenate([maxima(relief, h, bisections) for relief, h in reliefs])
    found = described(plane, flow, centres, smoothed.max())
    margins = reference.margins(load_model(built_in("curvature")), found.features)
    foci = found.take(choose(found, overruled(found, margins, 2 * RADIUS_PX), 2 * RADIUS_PX))
    labels, angles = np.zeros(pixels.shape, np.uint32), np.arange(SECTORS) * 2 * np.pi / SECTORS
    for label, ((y, x), radii) in enumerate(zip(foci.points, foci.radii_px, strict=True), 1):
        labels[polygon(y + radii * np.sin(angles), x + radii * np.cos(angles), labels.shape)] = (
            label
        )
    zarr.create_array(output, data=labels, chunks=(512, 512), overwrite=True)
    regionprops_table(labels, pixels, ("area", "intensity_mean"))
    return foci.points


def maxima(relief, h, bisections):
    """Return the centres of the extended maxima, after seeking the h that gives enough."""
    low, high = h / 8, h * 8
    for _ in range(bisections):
        count = ndi.label(reference.extended_maxima(relief, h))[1]
        low, high = (h, high) if count >= relief.size / (4 * np.pi * RADIUS_PX**2) else (low, h)
        h = np.sqrt(low * high)
    caps, count = ndi.label(reference.extended_maxima(relief, h), np.ones((3, 3)))
    return ndi.center_of_mass(caps > 0, caps, range(1, count + 1))


def described(plane, flow, centres, ceiling):
    """Return the candidates. Their features are already plain NumPy, and are shared."""
    pixels, edges_px = np.rint(centres).astype(int), EDGES * RADIUS_PX
    grid = np.mgrid[: len(plane) : 30, : len(plane) : 30].reshape(2, -1).T
    rough = ndi.convolve(plane, np.outer([1, -2, 1], [1, -2, 1]) / 6)
    nearby = np.sqrt(ndi.uniform_filter(rough**2, 6 * RADIUS_PX + 1))
    samples, _ = reference.dartboards(plane, grid, edges_px, SECTORS)
    usual = Backdrop.of(samples, np.median(nearby[*grid.T]), 0.25, ceiling, RADIUS_PX)
    means, sds = reference.dartboards(plane, pixels, edges_px, SECTORS)
    flows, _ = reference.dartboards(flow, pixels, edges_px / 2, SECTORS)
    insets, zeros = np.minimum(pixels, len(plane) - 1 - pixels) / RADIUS_PX, np.zeros(len(pixels))
    boards = Boards(means, sds, np.ones_like(means))
    return Candidates(
        points=2 * centres + 0.5,
        branch=zeros,
        plateau_px=zeros,
        features=features.describe(boards, flows, insets.min(axis=1), usual),
        radii_px=features.half_height_radii(means) * 2 * RADIUS_PX,
        background=features.background(means),
        standing=zeros,
        snr=significance(means, nearby[*pixels.T], insets, usual, RADIUS_PX)[0],
        margins=zeros,
    )


def timed(function, *arguments, **options):
    """Return the CPU time of one call, and its result."""
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def main(folder):
    """Print the table. The first run loads libraries and kernels, and is not counted."""
    write_phantoms(folder / "scans", Phantom(), [SEED])
    _, (own_s, points) = (ours(folder / "scans", folder / f"{run}.zarr") for run in range(2))
    array = folder / "1.zarr" / f"phantom_{SEED}" / "0"
    image = Image.from_array(zarr.open_array(array)[:].squeeze(), pixel_size_um=PIXEL_SIZE_UM)
    depths = Foci().measure(with_all_levels(image), {}, Tiles()).fitted["h"]
    print("| One phantom | CPU s | Ratio | Foci | Shared with tqdist |\n|---|---|---|---|---|")
    print(f"| tqdist | {own_s:.2f} | 1 | {len(points)} | |", flush=True)
    for name, steps in (("plain, told each h", 0), ("plain, finding h by bisection", BISECTIONS)):
        plain_s, theirs = timed(plain, array, folder / "plain.zarr", depths, steps)
        shared = match_points(points, theirs, within=20).score.matched
        print(f"| {name} | {plain_s:.2f} | {plain_s / own_s:.1f} | {len(theirs)} | {shared} |")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch))
