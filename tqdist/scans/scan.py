"""A scan as the rest of tqdist knows it: its files, without opening them."""

from tqdist.image import Frozen


class ScanFile(Frozen):
    """One file of a scan."""

    url: str
    """An absolute path or a URL, never with credentials."""
    size: int
    stamp: str
    """Changes when the file is rewritten: the time in ns on disk, or the ETag."""
    modified_s: float


class Scan(Frozen):
    """What a microscope wrote for one slide."""

    url: str
    """The file or folder that stands for the scan, and identifies it from run to run."""
    stem: str
    """What its image is named after: the file's name without its format's suffix."""
    files: tuple[ScanFile, ...]

    @property
    def name(self) -> str:
        """The last part of the URL, for messages."""
        return self.url.rpartition("/")[2]
