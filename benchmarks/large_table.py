"""Filters and exports five million objects, each in a process that may allocate only 2 GiB.

The objects are all in one image, which is the worst case. The peer is pandas, with no cap.
"""

import resource
import sys
import tempfile
from pathlib import Path

from measure import cost_of

ROWS = 5_000_000
CAP_BYTES = 2 * 2**30
WHERE = "area_px > 20"


def build(folder: Path) -> None:
    """Write a store of one small image with a very long table."""
    import numpy as np
    import pandas as pd

    import tqdist
    from tqdist.steps import Result, Step
    from tqdist.steps.simulation import write_scan

    class Many(Step):
        kind = "many"

        def measure(self, image, results, tiles):
            random = np.random.default_rng(0)
            names = ["y_px", "x_px", *(f"mean_{index}" for index in range(6))]
            table = pd.DataFrame({name: random.uniform(0, 4096, ROWS) for name in names})
            table.insert(0, "label", np.arange(1, ROWS + 1))
            table["area_px"] = random.integers(1, 201, ROWS)
            table["marker"] = pd.array(["CD3", "CD8"], "str").take(random.integers(0, 2, ROWS))
            return Result([{"count": ROWS}], table)

    pixels = np.zeros((1, 64, 64), np.uint8)
    write_scan(folder / "s.ome.tif", pixels, channel_names=["DAPI"], pixel_size_um=0.5)
    tqdist.run([Many()], folder / "s.ome.tif", folder / "a.zarr")


def capped(*arguments: str) -> None:
    """Run the command with a cap on all the memory that it allocates."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    from tqdist.cli import main

    sys.argv = ["tqdist", *arguments]
    try:
        main()
    except SystemExit as stop:
        print(stop.code)


def peer(folder: Path) -> None:
    """Load, filter and write, as a pandas user would."""
    import pandas as pd

    table = pd.read_parquet(folder / "a.zarr/s/tables/many/table.parquet")
    table.query(WHERE).to_parquet(folder / "peer.parquet")


def compare(folder: Path) -> None:
    """Print what each format costs."""
    cost_of(__file__, "build", folder)
    plain = cost_of(__file__, "peer", folder)
    print("| Format | Exit | CPU s | Peak MB | Peak against pandas | File MB |\n|" + "---|" * 6)
    print(f"| Parquet, by pandas | 0 | {plain.cpu_s:.1f} | {plain.peak_mb:.0f} | 1.00 | |")
    for suffix in ("parquet", "csv", "fcs", "h5ad", "xlsx"):
        file = folder / f"out.{suffix}"
        command = ("table", folder / "a.zarr", "many", "--objects", "--where", WHERE, "-o", file)
        cost = cost_of(__file__, "capped", *command)
        size = f"{file.stat().st_size / 1e6:.0f}" if file.exists() else "refused"
        file.unlink(missing_ok=True)
        print(
            f"| {suffix} | {cost.output.strip()} | {cost.cpu_s:.1f} | {cost.peak_mb:.0f} "
            f"| {cost.peak_mb / plain.peak_mb:.2f} | {size} |"
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", folder]:
            build(Path(folder))
        case ["peer", folder]:
            peer(Path(folder))
        case ["capped", *arguments]:
            capped(*arguments)
        case _:
            with tempfile.TemporaryDirectory() as scratch:
                compare(Path(scratch))
