"""The `multiplex` recipe against simulated truth, inForm's own counts and phenoptr's figures.

    python benchmarks/multiplex_accuracy.py [simulated] [real] [phenoptr] [speed] [--overlays DIR]

With no part named, all are run. `real` and `phenoptr` read ../shared/data.
"""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import tqdist
from tqdist.cli.simulate_multiplex import PIXEL_SIZE_UM, simulate_multiplex
from tqdist.image import Image
from tqdist.steps.distances import distances
from tqdist.steps.matching import match_points
from tqdist.steps.phenotypes import Phenotypes
from tqdist.steps.phenotypes.notation import parse
from tqdist.tiles import Tiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "multiplex"
FIELD = DATA / "inform" / "FIHC4__0929309_HP_IM3_2"
SIDE_PX = 1536
PANELS = {"I": "CD3,CD4,CD8,CD20,CD68", "II": "CD4,Tbet,GATA3,CD68,CD163"}
# The file names only dyes. These are the channels in which inForm's phenotypes are bright.
INFORM = {
    "Helper T": ("CD4", "FITC"),
    "Cytotoxic T": ("CD8", "Alexa 594"),
    "B": ("CD20", "Cy5"),
}


def simulated(work: Path, overlays: Path | None) -> Iterator[dict]:
    """Run the paper's two panels from spectral tiles, at two chunk sizes."""
    for seed, (panel, markers) in enumerate(PANELS.items(), 9001):
        scans = work / panel
        with redirect_stdout(StringIO()):
            simulate_multiplex(scans, "spectral", markers, SIDE_PX, seed)
        settings = {"unmix.library": scans / "library.csv"}
        whole, tiled = (
            tqdist.run(
                "multiplex", scans, work / f"{panel}{px}.zarr", settings=settings, chunk_px=px
            )
            for px in (2048, 397)
        )
        table, truth = whole.table("phenotypes"), pd.read_csv(next(scans.glob("*_cells.csv")))
        same = all(whole.table(n).equals(tiled.table(n)) for n in ("phenotypes", "distances"))
        for row in table.itertuples():
            has, lacks = map(list, parse(row.phenotype, markers.split(",")))
            count = (truth[has].all(axis=1) & ~truth[lacks].any(axis=1)).sum()
            density = 1e6 * count / (SIDE_PX * PIXEL_SIZE_UM) ** 2
            yield {
                "Panel": panel,
                "Phenotype": row.phenotype,
                "True cells": count,
                "Found": row.count,
                "True per mm²": f"{density:.0f}",
                "Found per mm²": f"{row.cells_per_mm2:.0f}",
                "Error": f"{row.cells_per_mm2 / density - 1:+.1%}",
                "Same in 397 px chunks": "yes" if same else "NO",
            }


def real(work: Path, overlays: Path | None) -> Iterator[dict]:
    """Run on an inForm field, beside inForm's own cells, and on a CODEX crop, which has none."""
    markers = {marker: {"channel": dye} for marker, dye in INFORM.values()}
    scan, settings = f"{FIELD}_component_data.tif", {"cells.markers": markers}
    stack = tqdist.run("multiplex", scan, work / "inform.zarr", settings=settings)
    table, found = pd.read_csv(f"{FIELD}_cell_seg_data.txt", sep="\t"), stack.objects("cells")
    places, theirs = table[["Cell Y Position", "Cell X Position"]].to_numpy(), {}
    for name, (marker, dye) in INFORM.items():
        theirs[dye] = places[table["Phenotype"] == name]
        ours = found.loc[found["marker"] == marker, ["y_px", "x_px"]]
        score = match_points(ours, theirs[dye], within=8).score
        yield _counted("inForm", f"{marker}+ ({name})", score.found, score.true, score.matched)
    if overlays:
        _draw(stack, dict(map(reversed, INFORM.values())), theirs, overlays / "inform.png")
    # The file states no pixel size. Its packed lymphocytes are about 9 px wide, so about 7 µm.
    options = {"pixel_size_um": 0.75, "channel_names": ["Hoechst", "CD4", "CD8", "FOXP3", "BCL6"]}
    stack = tqdist.run("multiplex", DATA / "codex_lymphoid_5ch.tif", work / "codex.zarr", **options)
    for row in stack.table("phenotypes").itertuples():
        yield _counted("CODEX", row.phenotype, row.count, "", "")
    if overlays:
        _draw(
            stack,
            {each: each for each in stack.table("cells")["marker"]},
            {},
            overlays / "codex.png",
        )


def _counted(*values: object) -> dict:
    return dict(zip(("Image", "Phenotype", "Ours", "inForm's", "Within 4 µm"), values, strict=True))


def _draw(stack, markers: dict[str, str], theirs: dict[str, np.ndarray], file: Path) -> None:
    from matplotlib.figure import Figure

    (image,), found = stack.values(), stack.objects("cells")
    figure = Figure((16, 14), layout="tight")
    for index, (channel, marker) in enumerate(markers.items(), 1):
        planes = image.pixels()[[image.info.channel_index(channel)]].to_numpy()
        axes, ours = figure.add_subplot(2, 2, index), found[found["marker"] == marker]
        axes.imshow(planes[0], cmap="gray", vmax=np.percentile(planes, 99.7))
        axes.plot(ours["x_px"], ours["y_px"], ".", color="orange")
        axes.plot(*theirs.get(channel, np.empty((0, 2))).T[::-1], "+", color="cyan")
        axes.set_title(f"{marker}: ours are orange" + ", inForm's cyan" * bool(theirs))
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=90)


def phenoptr(work: Path, overlays: Path | None) -> Iterator[dict]:
    """Count the published figures that come out the same, to their last digit."""
    file = DATA / "inform" / "Set4_cells.csv"
    answers = json.loads(file.with_name("expected.json").read_text())
    table = pd.concat(distances(file, radius_um=[10, 25], by=by) for by in (None, "tissue"))
    table = table.set_index(["region", "phenotype", "neighbour", "radius_um"])
    means = [
        round(table.loc[("all", of, to, 10), "mean_distance_um"], 1) == published
        for of, row in answers["mean_nearest_um_published"].items()
        for to, published in row.items()
    ]
    counts = [
        table.loc[key, "count_with_neighbour"] == each["published_with_neighbour"]
        for each in answers["count_within"]
        for key in [(each["tissue"] or "all", each["source"], each["target"], each["radius_um"])]
    ]
    for name, same in (("Mean shortest distances", means), ("Cells with a neighbour", counts)):
        yield {"phenoptr's figures": name, "Reproduced": f"{sum(same)} of {len(same)}"}


def speed(work: Path, overlays: Path | None) -> Iterator[dict]:
    """Time both steps at 5,000 cells per mm², beside one plain KD-tree search of those cells."""
    rng, markers = np.random.default_rng(0), ["CD3", "CD8", "CD20", "CD68"]
    kinds = dict.fromkeys(markers, "lymphocyte") | {"CD68": "macrophage"}
    for count in (1000, 200_000, 2_000_000):
        side_um = int(1000 * np.sqrt(count / 5000))
        cells = pd.DataFrame(rng.uniform(0, side_um, (count, 2)), columns=["y_px", "x_px"])
        cells = cells.assign(marker=rng.choice(markers, count)).sort_values("y_px")
        found = {"cells": SimpleNamespace(kind="cells", objects=cells, fitted={"markers": kinds})}
        image = Image.from_array(np.broadcast_to(0, (side_um, side_um)), pixel_size_um=1)
        points, table = cells[["y_px", "x_px"]], cells.rename(columns={"marker": "phenotype"})
        search_s = _cpu_s(lambda points: KDTree(points).query(points, 2), points)
        join_s = _cpu_s(Phenotypes().measure, image, found, Tiles())
        distances_s = _cpu_s(distances, table, pixel_size_um=1)
        if count > 1000:  # The first round compiles.
            yield {
                "Cells": f"{count:,}",
                "One search": f"{search_s:.2f} CPU s",
                "`phenotypes`": f"{join_s / search_s:.1f} ×",
                "`distances`, 16 pairs": f"{distances_s / search_s:.1f} ×",
            }


def _cpu_s(function, *arguments, **options) -> float:
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def main() -> None:
    """Print a Markdown table for each part."""
    parts = {part.__name__: part for part in (simulated, real, phenoptr, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--overlays", type=Path, help="Folder for pictures of the real images.")
    asked = parser.parse_args()
    for name in asked.parts or parts:
        with TemporaryDirectory() as work:
            rows = list(parts[name](Path(work), asked.overlays))
        lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
        print(*(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n")


if __name__ == "__main__":
    main()
