"""A pixel size and channel names that the user gives in place of the scan's."""

from tqdist.errors import InputError
from tqdist.image import ImageInfo
from tqdist.store.records import Overrides


def overridden(scanned: ImageInfo, overrides: Overrides) -> ImageInfo:
    """Return an image as the user describes it, or raise InputError if that cannot be."""
    info = scanned
    if size := overrides.pixel_size_um:
        pixel_size = info.pixel_size_um.model_copy(update={"y": size, "x": size})
        info = info.model_copy(update={"pixel_size_um": pixel_size})
    if overrides.channel_names:
        names = _renamed(scanned, overrides.channel_names)
        channels = (
            channel.model_copy(update={"name": name})
            for channel, name in zip(info.channels, names, strict=True)
        )
        info = info.model_copy(update={"channels": tuple(channels)})
    return info


def _renamed(scanned: ImageInfo, wanted: list[str]) -> list[str]:
    names = scanned.channel_names
    if all("=" in each for each in wanted):
        for old, new in (map(str.strip, each.split("=", 1)) for each in wanted):
            by_index = old.isdecimal() and old not in scanned.channel_names
            names[scanned.channel_index(int(old) if by_index else old)] = new
    elif len(wanted) == len(names) and not any("=" in each for each in wanted):
        names = [each.strip() for each in wanted]
    else:
        raise InputError(
            f"{scanned.name} has {len(names)} channel(s): {', '.join(names)}. "
            "Give --channel-names a name for each, or only OLD=NEW pairs."
        )
    if "" in names or len({name.casefold() for name in names}) < len(names):
        raise InputError(f"The channels of {scanned.name} would not each have a name: {names}.")
    return names
