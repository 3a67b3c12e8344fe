"""Conversion beside ome-zarr-py and ngff-zarr, and its memory on a slide ten times larger.

    python benchmarks/conversion.py [FOLDER]

The slides and the peers' best settings come from ../shared/bench. FOLDER keeps the slides
between runs. It needs about 4 GB of disk.
"""

import json
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import zarr
from measure import Cost, cost_of

BENCH = Path(__file__).resolve().parents[2] / "shared" / "bench"
PEERS = {"ome-zarr": "local_mean", "ngff-zarr": "dask_bin_shrink"}
SLIDES = {
    "RGB, 0.12 gigapixels": ("rgb", 10_000, 12_000),
    "fluorescence, 4 × 0.036 gigapixels": ("fluo", 6_000, 6_000),
}
SAMPLE = np.s_[:, 3900:4200, 1900:2200]
LARGE = ("rgb", 30_000, 40_000)


def slide(folder: Path, kind: str, height: int, width: int) -> Path:
    """Return a test slide, making it if need be."""
    path = folder / f"{kind}_{height}.tif"
    if not path.exists():
        cost_of(BENCH / "make_slide.py", kind, folder / "draft.tif", "--size", height, width)
        (folder / "draft.tif").rename(path)
    return path


def ours(scan: Path, store: Path) -> Cost:
    """Convert with the command, on two threads like the peers."""
    return cost_of("-m", "tqdist", "convert", scan, "-o", store, "--workers", 2)


def compare(title: str, scan: Path, work: Path, start_up_s: float) -> Cost:
    """Print a row for us and one for each peer, having checked that all stored the same pixels."""
    cost = ours(scan, work / "ours.zarr")
    own_s = cost.cpu_s - start_up_s
    print(f"| {title} | tqdist | {own_s:.1f} | | {cost.cpu_s:.1f} | | {cost.peak_mb:.0f} |")
    level = zarr.open_array(work / "ours.zarr" / scan.stem / "0")
    for peer, method in PEERS.items():
        target = work / f"{peer}.zarr"
        theirs = cost_of(BENCH / "peer_convert.py", peer, scan, target, "--method", method)
        group = zarr.open_group(target)
        first = group[group.attrs["ome"]["multiscales"][0]["datasets"][0]["path"]]
        # A small window: a child's peak memory is never reported below its parent's.
        np.testing.assert_array_equal(level[SAMPLE], first[SAMPLE])
        peer_s = json.loads(theirs.output)["cpu_s"]
        print(
            f"| | {peer} | {peer_s:.1f} | {peer_s / own_s:.1f} × | {theirs.cpu_s:.1f} "
            f"| {theirs.cpu_s / cost.cpu_s:.1f} × | {theirs.peak_mb:.0f} |"
        )
    for store in work.glob("*.zarr"):
        shutil.rmtree(store)
    return cost


def main() -> None:
    """Print the table."""
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        folder = Path(sys.argv[1]) if sys.argv[1:] else work
        start_up_s = ours(slide(folder, "rgb", 256, 256), work / "tiny").cpu_s
        print("| slide | tool | CPU s | ratio | CPU s with start-up | ratio | peak MB |")
        print("|---|---|---|---|---|---|---|")
        small, *_ = [
            compare(title, slide(folder, *made), work, start_up_s) for title, made in SLIDES.items()
        ]
        large = ours(slide(folder, *LARGE), work / "large")
        times = f"{large.cpu_s - start_up_s:.1f} | | {large.cpu_s:.1f} | "
        memory = f"{large.peak_mb:.0f} ({large.peak_mb / small.peak_mb:.2f} × the first)"
        print(f"| RGB, 1.2 gigapixels | tqdist | {times}| {memory} |")


if __name__ == "__main__":
    main()
