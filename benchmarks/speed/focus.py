"""The whole `focus` recipe, beside the paper's one number in plain SciPy, and beside decoding."""

from collections.abc import Iterator
from io import StringIO
from math import erf
from pathlib import Path

import numpy as np

from benchmarks.measure import cost_of
from benchmarks.speed.bench import RGB, SHARED, TINY, Bench, Cpu, Row, less_cpu, over_floor, tqdist
from benchmarks.speed.conversion import floor

KEPT_BY_TRUNCATION = erf(7.5 / 2.5 / 2**0.5) ** 2
"""SciPy scales its cut-off Gaussian to a sum of 1, and the paper does not."""


def rows(bench: Bench) -> Iterator[Row]:
    """Yield the rows from the store and from the scan."""
    slides, costs = [bench.slide(*RGB), bench.slide(*TINY)], []
    for slide in slides:
        tqdist("convert", slide, "-o", store := bench.new())
        plain = cost_of(SHARED / "bench" / "plain_focus.py", store / slide.stem / "0")
        costs.append((tqdist("run", "focus", "-o", store).cpu_s, plain.cpu_s))
        if slide == slides[0]:
            on_tissue, whole = _focus_value(store), float(plain.output) * KEPT_BY_TRUNCATION
            (recipe := bench.new("everywhere.yaml")).write_text("steps: [{focus: {name: all}}]")
            tqdist("run", recipe, "-o", store)
            np.testing.assert_allclose(_focus_value(store, "all"), whole, rtol=1e-3)
    ours, theirs = (Cpu(*side) for side in zip(*costs, strict=True))
    yield less_cpu("focus, store to table", "`plain_focus.py`", ours, theirs, "5 ×", "15 ×")

    stores = {slide: bench.new() for slide in slides}
    kept = (tqdist("run", "focus", s, "-o", to, "--keep", "overview") for s, to in stores.items())
    ours, work = Cpu(*(cost.cpu_s for cost in kept)), "focus, `keep: overview`, scan to table"
    np.testing.assert_allclose(_focus_value(stores[slides[0]]), on_tissue, rtol=1e-6)
    yield over_floor(work, "decoding once", ours, floor("decode", slides[0]), "6 ×", "3 ×")


def _focus_value(store: Path, step: str = "focus") -> float:
    table = cost_of("-m", "tqdist", "table", store, step, "--column", "focus_value").output
    return float(np.loadtxt(StringIO(table), skiprows=1))
