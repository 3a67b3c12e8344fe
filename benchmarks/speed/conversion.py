"""Conversion beside ome-zarr-py and ngff-zarr, each at its fastest averaging, and the floor."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import zarr

from benchmarks.measure import cost_of
from benchmarks.speed.bench import (
    FLUORESCENCE,
    RGB,
    SHARED,
    TINY,
    Bench,
    Cpu,
    Row,
    cpu_s,
    fresh,
    less_cpu,
    over_floor,
    self_timed,
    typical,
)

PEERS = {"ome-zarr": "local_mean", "ngff-zarr": "dask_bin_shrink"}
SAMPLE = np.s_[:, 3900:4200, 1900:2200]  # A child's peak memory is never below its parent's.


def rows(bench: Bench) -> Iterator[Row]:
    """Yield two rows for each slide."""
    start_up_s = cpu_s("convert", bench.slide(*TINY), store=bench.new())
    for name, size, must in (("RGB", RGB, "4 ×"), ("fluorescence", FLUORESCENCE, "2.2 ×")):
        slide, store, work = bench.slide(*size), bench.new(), f"convert the {name} slide"
        ours = Cpu(cpu_s("convert", slide, store=store), start_up_s)
        sample = zarr.open_array(store / slide.stem / "0")[SAMPLE]
        peers = {peer: _peer(peer, slide, bench.new(), sample) for peer in PEERS}
        faster = min(peers, key=lambda peer: peers[peer].net_s)
        yield less_cpu(work, faster, ours, peers[faster], must)
        yield over_floor(work, "the floor", ours, floor("convert", slide), aim="1.3 ×")


def floor(job: str, slide: Path) -> Cpu:
    """Return what only decoding, or only converting, takes."""
    return Cpu(typical(lambda: float(cost_of("-m", "benchmarks.speed.floor", job, slide).output)))


def _peer(peer: str, slide: Path, target: Path, expected: np.ndarray) -> Cpu:
    script = SHARED / "bench" / "peer_convert.py"
    cost = self_timed(
        lambda: cost_of(script, peer, slide, fresh(target), "--method", PEERS[peer]),
        lambda output: json.loads(output)["cpu_s"],
    )
    group = zarr.open_group(target)
    first = group[group.attrs["ome"]["multiscales"][0]["datasets"][0]["path"]]
    np.testing.assert_array_equal(first[SAMPLE], expected)
    return cost
