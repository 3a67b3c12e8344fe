import pytest

import tqdist
from tests.results.studies import SPOTS, write_spots
from tests.test_cli import cli

__all__ = ["cli"]


@pytest.fixture(scope="session")
def spotted(tmp_path_factory):
    """A store of two images with spots, one with an awkward name, in an archive. Only read it."""
    folder = tmp_path_factory.mktemp("spotted")
    for seed, name in enumerate(("=1+1", "s2")):
        write_spots(folder / f"scans/{name}.ome.tif", seed, names=("<b>a</b>", "CD3"))
    return tqdist.run([SPOTS], folder / "scans", folder / "results/study.zarr", workers=1)
