import logging

import pytest

from tests.service.archives import Lab
from tqdist.runner import failures


@pytest.fixture(autouse=True)
def _fresh(monkeypatch):
    monkeypatch.setattr(failures, "RETRY_DELAY_S", 0)
    # A command run in this process takes over the log, which pytest then cannot capture.
    monkeypatch.setattr(logging.getLogger("tqdist"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("tqdist"), "handlers", [])


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """Scans of one tile and of several, and what an undisturbed sweep on threads makes of them."""
    lab = Lab(tmp_path_factory.mktemp("clean"), recipe="focus", chunk_px=256)
    lab.add(*(f"{stack}/s{number}.tif" for stack in "ab" for number in range(4)), side_px=200)
    lab.add("a/s0 large.tif", "b/s9 large.tif", seed=20, side_px=600)
    lab.sweep().raise_failures()
    lab.expected = lab.contents()
    return lab


@pytest.fixture
def twin(clean, tmp_path):
    """The same scans and recipe as `clean`, with no results yet."""
    return Lab(tmp_path, **clean.keys | {"scans": str(clean.scans)})
