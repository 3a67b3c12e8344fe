"""Accuracy and speed of the `cells` detectors, on real slides and on fresh simulation.

python benchmarks/cells_accuracy.py [real] [tuned] [simulated] [absent] [speed]

`tuned` runs `tqdist train cells` on the training part of the real lymphocytes, and needs PyTorch.
"""

import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from scipy import ndimage as ndi
from skimage import color, feature, io

from tqdist.image import Image
from tqdist.steps.cells import Cells
from tqdist.steps.cells.simulation import PANEL, Slide, simulate_ihc, simulate_multiplex
from tqdist.steps.matching import Score, match_points
from tqdist.tiles import Tiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "multiplex"
LYMPHOCYTES, PAIRS = DATA / "ihc_lymphocytes", DATA / "ihc_if_pairs"
LYMPHOCYTES_UM, PAIRS_UM, SIMULATED_UM = 0.24, 0.25, 0.5
MARKERS = {"lymphocyte": "CD8", "nuclear": "Ki67", "macrophage": "CD68"}
SEEDS = range(500, 512)

Marked = list[tuple[Image, np.ndarray]]


def in_colour(path: Path, size_um: float) -> Image:
    """Return an RGB picture as an image."""
    rgb = np.moveaxis(io.imread(path)[..., :3], 2, 0)
    return Image.from_array(rgb, name=path.stem, pixel_size_um=size_um, rgb=True)


def of_slide(slide: Slide) -> Image:
    """Return a simulated slide as an image."""
    pixels, names, _ = slide
    rgb = pixels.dtype == np.uint8
    return Image.from_array(pixels, channel_names=names, pixel_size_um=SIMULATED_UM, rgb=rgb)


def lymphocytes(split: str) -> Marked:
    """Return one part of the real CD3 and CD8 patches, with their dots."""
    index, dots = (pd.read_csv(LYMPHOCYTES / name) for name in ("index.csv", "dots.csv"))
    return [
        (
            in_colour(LYMPHOCYTES / "images" / f"{name}.png", LYMPHOCYTES_UM),
            dots.loc[dots["image"] == name, ["y", "x"]].to_numpy(),
        )
        for name in index.loc[index["split"] == split, "image"]
    ]


def scored(step: Cells, marked: Marked) -> list[Score]:
    """Return each image's score, within 4 µm."""
    found = [step.measure(image, {}, Tiles()).objects[["y_px", "x_px"]] for image, _ in marked]
    return matched(found, marked)


def matched(found: list[np.ndarray], marked: Marked) -> list[Score]:
    """Pair each image's detections with its dots."""
    return [
        match_points(points, dots, within=4 / image.info.pixel_size_um.x).score
        for points, (image, dots) in zip(found, marked, strict=True)
    ]


def dab_peaks(marked: Marked, sigma_px: float, least: float) -> list[Score]:
    """Return the scores of plain peaks in the smoothed DAB."""
    rgbs = [np.dstack(Tiles().load(image.channels())) for image, _ in marked]
    planes = [ndi.gaussian_filter(color.rgb2hed(rgb)[..., 2], sigma_px) for rgb in rgbs]
    peaks = [feature.peak_local_max(each, 10, least, exclude_border=False) for each in planes]
    return matched(peaks, marked)


def row(data: str, method: str, scores: list[Score]) -> str:
    """Return a table row, with the 95% interval of F1 from resampling the images."""
    total, counts = Score.pooled(scores), np.array(scores)
    drawn = np.random.default_rng(0).choice(counts, (10_000, len(counts))).sum(axis=1)
    low, high = np.quantile(2 * drawn[:, 0] / drawn[:, 1:].sum(axis=1).clip(1), [0.025, 0.975])
    return (
        f"| {data} | {method} | {len(scores)} | {total.true} | {total.precision:.2f} "
        f"| {total.recall:.2f} | {total.f1:.2f} | {low:.2f} to {high:.2f} |"
    )


def real() -> Iterator[str]:
    """Score the shipped models on real slides, beside DAB peaks tuned on the training part."""
    train, test = lymphocytes("train"), lymphocytes("test")
    grid = [(sigma, least) for sigma in (5, 8) for least in (0.06, 0.09, 0.12, 0.15, 0.18)]
    best = max(grid, key=lambda each: Score.pooled(dab_peaks(train, *each)).f1)
    yield row("CD3, CD8 in H-DAB, test part", "DAB peaks", dab_peaks(test, *best))
    yield row("CD3, CD8 in H-DAB, test part", "lymphocyte", scored(Cells(markers="CD3"), test))
    dots = pd.read_csv(PAIRS / "dots.csv")
    ihc, fluorescence = [], []
    for name, rows in dots.groupby("image"):
        positive = rows.loc[rows["label"] == "positive", ["y", "x"]].to_numpy()
        ihc.append((in_colour(PAIRS / f"{name}_ihc.png", PAIRS_UM), positive))
        if (PAIRS / f"{name}_dapi.png").exists():
            planes = [io.imread(PAIRS / f"{name}_{each}.png") for each in ("dapi", "ki67")]
            pixels = np.stack([np.atleast_3d(plane)[..., :3].max(axis=2) for plane in planes])
            image = Image.from_array(pixels, channel_names=["DAPI", "Ki67"], pixel_size_um=PAIRS_UM)
            fluorescence.append((image, positive))
    yield row("Ki-67 in H-DAB", "nuclear", scored(Cells(markers="Ki67"), ihc))
    yield row("Ki-67 in fluorescence", "nuclear", scored(Cells(), fluorescence))


def tuned() -> Iterator[str]:
    """Train as a user would, with an empty row for each patch that has no cell."""
    index, dots = (pd.read_csv(LYMPHOCYTES / name) for name in ("index.csv", "dots.csv"))
    names = index.loc[index["split"] == "train", ["image"]]
    with TemporaryDirectory() as folder:
        points, model = Path(folder, "points.csv"), Path(folder, "tuned.onnx")
        names.merge(dots[["image", "y", "x"]], how="left").to_csv(points, index=False)
        scans = [LYMPHOCYTES / "images" / f"{name}.png" for name in names["image"]]
        options = ["--points", points, "--pixel-size", str(LYMPHOCYTES_UM), "-o", model]
        command = [sys.executable, "-m", "tqdist", "train", "cells", *scans, *options]
        subprocess.run(command, check=True, stdout=sys.stderr)
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        scores = scored(Cells(markers="CD3", model=model), lymphocytes("test"))
    yield row("CD3, CD8 in H-DAB, test part", f"lymphocyte, tuned in {cpu_s:.0f} CPU s", scores)


def simulated() -> Iterator[str]:
    """Score each model on seeds that it has never seen."""
    for variety in (0.3, 1.0):
        settings = [{"shape": (512, 512), "seed": seed, "variety": variety} for seed in SEEDS]
        panels = [simulate_multiplex(markers=[*MARKERS.values()], **each) for each in settings]
        for kind, marker in MARKERS.items():
            stained = [simulate_ihc(marker=marker, **each) for each in settings]
            for light, slides in (("fluorescence", panels), ("H-DAB", stained)):
                marked = [
                    (of_slide(each), each.truth.loc[each.truth[marker], ["y_px", "x_px"]])
                    for each in slides
                ]
                scores = scored(Cells(markers=marker), marked)
                yield row(f"Simulated {light}, variety {variety:g}", kind, scores)


def absent() -> None:
    """Print the false cells in channels that hold only debris, diffuse stain and bleed-through."""
    markers, shares = [*MARKERS.values()], []
    for seed in SEEDS:
        slide = simulate_multiplex((512, 512), markers=markers, absent=markers, seed=seed)
        totals = Cells().measure(of_slide(slide), {}, Tiles()).totals
        shares.append([total["count"] / len(slide.truth) for total in totals])
    print("\n| model | false cells per nucleus, median | worst |\n|---|---|---|")
    for kind, each in zip(MARKERS, np.transpose(shares), strict=True):
        print(f"| {kind} | {np.median(each):.1%} | {each.max():.1%} |")


def speed() -> None:
    """Print the whole step's speed on one tile of tissue, without reading or writing files."""
    print("\n| image | markers | megapixels per CPU s | CPU minutes per gigapixel |")
    print("|---" * 4 + "|")
    images = {"H-DAB": simulate_ihc(), "fluorescence": simulate_multiplex()}
    singles = [["CD8"], ["Tbet"], ["CD68"]]
    for light, slide in images.items():
        image = of_slide(slide._replace(pixels=np.tile(slide.pixels, (2, 2))))
        for markers in singles if light == "H-DAB" else [*singles, list(PANEL)]:
            step = Cells(markers=markers)
            step.measure(of_slide(slide._replace(pixels=slide.pixels[:, :99, :99])), {}, Tiles())
            started_s = process_time()
            Tiles().load(step.measure(image, {}, Tiles()).labels)
            rate = 2048**2 / 1e6 / (process_time() - started_s)
            print(f"| {light} | {', '.join(markers)} | {rate:.1f} | {1000 / rate / 60:.1f} |")


def main() -> None:
    """Print the tables of the parts that are named, or of all."""
    parts = sys.argv[1:] or ["real", "tuned", "simulated", "absent", "speed"]
    print("| data | method | images | cells | precision | recall | F1 | 95% interval |")
    print("|---" * 8 + "|")
    for part in (real, tuned, simulated):
        for line in part() if part.__name__ in parts else ():
            print(line, flush=True)
    for table in (absent, speed):
        if table.__name__ in parts:
            table()


if __name__ == "__main__":
    main()
