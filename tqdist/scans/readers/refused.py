"""Microscope formats that are not read. They fail by name, and are not passed over in silence."""

from tqdist.errors import InputError
from tqdist.scans.opened import Opened
from tqdist.scans.readers import Reader
from tqdist.scans.scene import Scene

_SUFFIXES = (
    *(".im3", ".ims", ".isyntax", ".kfb", ".lsm", ".oib", ".oif", ".oir"),
    *(".sdpc", ".stk", ".vms", ".vmu", ".xlef", ".zvi"),
)


def _scenes(opened: Opened) -> list[Scene]:
    if opened.named(".im3"):
        raise InputError(
            "IM3 holds raw spectra in a closed format. Unmix it in inForm, and use the "
            "component_data.tif that inForm exports; or save its bands as TIFF, for `unmix`"
        )
    raise InputError("tqdist does not read this format. Export it as OME-TIFF")


READER = Reader("", _SUFFIXES, lambda opened: opened.named(*_SUFFIXES), _scenes, rank=-2)
