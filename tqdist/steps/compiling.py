"""Where compiled kernels are kept between runs."""

import os
from pathlib import Path
from tempfile import gettempdir

from tqdist.errors import RequestError
from tqdist.location import expand_home


def find_room_for_kernels() -> None:
    """Give Numba a cache if its own places, the package and the home folder, are read-only.

    It would otherwise refuse to load any kernel, as in many containers and on compute nodes.
    """
    usual = (Path(__file__).parent, expand_home("~"))
    if "NUMBA_CACHE_DIR" in os.environ or any(os.access(path, os.W_OK) for path in usual):
        return
    folder = Path(gettempdir(), f"tqdist-kernels-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():  # Whoever can write there can run code as this user.
        raise RequestError(f"{folder} is someone else's. Set NUMBA_CACHE_DIR to a folder of yours.")
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
