import pytest

from tests.labs import MEASURED, write_section
from tqdist.runner import failures


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    MEASURED.clear()
    monkeypatch.setattr(failures, "RETRY_DELAY_S", 0)


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate(("s10", "s2")):
        write_section(tmp_path / "scans" / f"{name}.ome.tif", seed)
    return tmp_path / "scans"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "study.zarr"
