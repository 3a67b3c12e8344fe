"""How `tqdist run autofluorescence` grows with ten times the pixels, and with a million objects."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import cost_of

SIDE_PX = 2048
REPEATS = ((2, 2), (5, 8))
RUN = "from tqdist.cli import main; main()"


def write(path: str, rows: str, columns: str) -> None:
    """Write one simulated square many times over, as a scan."""
    import numpy as np

    from tqdist.steps.autofluorescence.simulate import simulate
    from tqdist.steps.simulation import write_scan

    tissue = simulate(side_px=SIDE_PX - 48, seed=1000)
    pixels = np.tile(tissue.pixels, (1, int(rows), int(columns)))
    write_scan(Path(path), pixels, channel_names=tissue.channel_names, pixel_size_um=0.325)


def whole_step(folder: Path) -> None:
    """Print the cost of the step on a converted image, with its results written to the store."""
    recipe = folder / "recipe.yaml"
    recipe.write_text("steps: [autofluorescence]")
    costs = []
    # The first, tiny run only fills numba's cache.
    for index, repeats in enumerate([(1, 1), *REPEATS]):
        scan, store = folder / f"{index}.ome.tif", folder / f"{index}.zarr"
        cost_of(__file__, scan, *repeats)  # In a child: a parent's peak memory is inherited.
        cost_of("-c", RUN, "convert", scan, "-o", store)
        costs.append(cost_of("-c", RUN, "run", recipe, "-o", store, "--workers", 1))
    print("| Megapixels | CPU s | Growth | Peak MB | Growth |\n" + "|---" * 5 + "|")
    for (rows, columns), cost in zip(REPEATS, costs[1:], strict=True):
        print(
            f"| {rows * columns * 4} | {cost.cpu_s:.1f} | {cost.cpu_s / costs[1].cpu_s:.1f} "
            f"| {cost.peak_mb:.0f} | {cost.peak_mb / costs[1].peak_mb:.2f} |"
        )


def million_objects() -> None:
    """Print the cost of classifying one image's candidates, repeated with a little jitter."""
    import numpy as np

    from tqdist.image import Image
    from tqdist.steps.autofluorescence import Autofluorescence
    from tqdist.steps.autofluorescence.simulate import simulate
    from tqdist.tiles import Tiles

    image = Image.from_array(simulate(side_px=SIDE_PX, seed=1000).pixels)
    table = Autofluorescence().measure(image, {}, Tiles()).objects
    table = table.sample(10**6, replace=True, random_state=0)
    jittered = table.filter(regex="^(sd|kurtosis)_").columns
    table[jittered] *= np.random.default_rng(0).lognormal(0, 0.02, (len(table), len(jittered)))
    print("\n| A million candidates | CPU s | Flagged |\n" + "|---" * 3 + "|")
    for method in ("kinds", "paper"):
        start = time.process_time()
        flags = Autofluorescence(method=method).classify(table).autofluorescent
        print(f"| `{method}` | {time.process_time() - start:.1f} | {flags.mean():.1%} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        write(*sys.argv[1:])
    else:
        with TemporaryDirectory() as scratch:
            whole_step(Path(scratch))
        million_objects()
