"""Groups files into scans, and opens each as lazy images. See `readers` to add a format."""

from tqdist.scans.find import Found, find_scans, refresh
from tqdist.scans.hashing import content_hash
from tqdist.scans.opening import open_scan
from tqdist.scans.scan import Scan, ScanFile

__all__ = ["Found", "Scan", "ScanFile", "content_hash", "find_scans", "open_scan", "refresh"]
