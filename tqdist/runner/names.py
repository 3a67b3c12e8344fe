"""Gives each image a name that is safe as a folder and is not taken."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

from tqdist.image import ImageInfo
from tqdist.scans import Scan
from tqdist.store.layout import RESERVED_NAMES

LONGEST_NAME_BYTES = 200


class Names:
    """The names in use in one store. Case is ignored, as many disks ignore it."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {_folded(name) for name in (*RESERVED_NAMES, *taken)}

    def claim(self, scan: Scan, scanned: ImageInfo, scene: int, scene_count: int) -> str:
        """Return a new image's name: its scan's stem, its scene if there are several, and more."""
        candidates = _candidates(scan, (scanned.name or str(scene)) if scene_count > 1 else None)
        name = next(each for each in candidates if _folded(each) not in self._taken)
        self._taken.add(_folded(name))
        return name


def _candidates(scan: Scan, scene: str | None) -> Iterator[str]:
    stem = _safe(f"{scan.stem}_{scene}" if scene else scan.stem)
    yield stem
    if suffix := scan.name.removeprefix(scan.stem).strip(".*").replace(".", "_"):
        yield _safe(f"{stem}_{suffix}")
    yield from (f"{stem}_{number}" for number in count(2))


def _safe(text: str) -> str:
    name = re.sub(r"[/\\\x00-\x1f\x7f]", "_", unicodedata.normalize("NFC", text))
    # Zarr reserves names that begin with two underscores, and a leading dot hides a folder.
    name = re.sub(r"^(\.|_{2,})[._]*", "_", name)
    short = name.encode(errors="replace")[:LONGEST_NAME_BYTES].decode(errors="ignore")
    return short.strip().rstrip(".") or "image"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
