"""Unmixing against scipy.optimize.nnls: agreement and CPU per pixel, and what `fit` is worth."""

import time

import numpy as np
from scipy.optimize import nnls

from tqdist.steps.unmix.simulation import EXPOSURES_MS, mix, simulated_library
from tqdist.steps.unmix.solver import unmix

SIDE_PX = 512
PEER_PIXELS = 20_000


def cpu_s(work):
    """Return the least CPU time of three runs, and the answer."""
    times = []
    for _ in range(3):
        start = time.process_time()
        answer = work()
        times.append(time.process_time() - start)
    return min(times), answer


def row(markers):
    """Mix a cube in which each dye is in three pixels of ten, and unmix it both ways."""
    names, rng = ["DAPI", *(f"marker {i}" for i in range(markers))], np.random.default_rng(0)
    shape = (len(names), SIDE_PX, SIDE_PX)
    truth = rng.random(shape) * (rng.random(shape) < 0.3)
    cube = mix(truth, names)
    spectra = simulated_library(names).iloc[:, 3:].to_numpy() * EXPOSURES_MS[:, None]
    some = np.ascontiguousarray(cube.reshape(len(cube), -1)[:, :PEER_PIXELS].T, float)
    ours_s, ours = cpu_s(lambda: unmix(cube, spectra))
    peer_s, peer = cpu_s(lambda: np.array([nnls(spectra, pixel)[0] for pixel in some]).T)
    ours_ns, peer_ns = 1e9 * ours_s / SIDE_PX**2, 1e9 * peer_s / PEER_PIXELS
    difference = np.abs(ours.reshape(len(ours), -1)[:, :PEER_PIXELS] - peer).max()
    errors = [
        np.sqrt(np.mean((each[:-1] - truth) ** 2))
        for each in (ours, unmix(cube, spectra, 1 / EXPOSURES_MS))
    ]
    return (
        f"| {len(ours)} | {difference:.0e} | {ours_ns:.0f} | {peer_ns:,.0f} "
        f"| 1/{peer_ns / ours_ns:.0f} | {errors[0]:.3f} | {errors[1]:.3f} |"
    )


if __name__ == "__main__":
    print(
        "| Dyes | Largest difference | ns per pixel | SciPy's | CPU against SciPy "
        "| Error, `counts` | Error, `rates` |\n|---|---|---|---|---|---|---|"
    )
    for markers in (3, 6, 8):
        print(row(markers))
