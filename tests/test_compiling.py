import os
import subprocess
import sys
import tempfile

import pytest

from tqdist.compiling import find_room_for_kernels
from tqdist.errors import RequestError


@pytest.fixture
def read_only(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_a_read_only_install_and_home_get_a_private_cache(read_only, tmp_path):
    find_room_for_kernels()
    (folder,) = tmp_path.iterdir()
    assert os.environ["NUMBA_CACHE_DIR"] == str(folder)
    assert folder.stat().st_mode & 0o077 == 0


def test_someone_elses_folder_is_never_the_cache(read_only, monkeypatch):
    stranger = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: stranger)
    with pytest.raises(RequestError, match="Set NUMBA_CACHE_DIR"):
        find_room_for_kernels()


def test_a_second_process_compiles_nothing(tmp_path):
    script = (
        "import numpy as np; from tqdist.tiles.runs import connect;"
        "connect(np.zeros((0, 3), 'i4'), True); print(len(connect.stats.cache_misses))"
    )
    command, settings = [sys.executable, "-c", script], {"NUMBA_CACHE_DIR": str(tmp_path)}
    misses = [int(subprocess.check_output(command, env=os.environ | settings)) for _ in range(2)]
    assert misses == [1, 0]
