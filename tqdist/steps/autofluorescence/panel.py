"""Which channels are compared and cleaned."""

from collections.abc import Sequence

from tqdist.errors import InputError
from tqdist.image import ChannelRef, ImageInfo
from tqdist.steps.nuclei.stain import nuclear_channel

MOST_CHANNELS = 12


def chosen_channels(info: ImageInfo, wanted: Sequence[ChannelRef] | None) -> list[int]:
    """Return the indices of the wanted channels or, by default, of all but the nuclear stain."""
    names = info.channel_names
    if len(names) < 2:
        raise InputError(f"{info.name} has one channel, and autofluorescence is found in two.")
    if wanted:
        indices = [info.channel_index(channel) for channel in wanted]
        if len(set(indices)) < len(indices):
            raise InputError(f"`channels` names a channel of {info.name} twice: {list(wanted)}.")
        return indices
    if len(names) == 2:
        return [0, 1]
    # Where no name tells the nuclear stain, cleaning every channel would cut holes in the nuclei.
    alone = (info.model_copy(update={"channels": (channel,)}) for channel in info.channels)
    markers = [index for index, each in enumerate(alone) if nuclear_channel(each) is None]
    if 2 <= len(markers) < len(names) and len(markers) <= MOST_CHANNELS:
        return markers
    raise InputError(
        f"Set autofluorescence's `channels` to two or more of {info.name}'s, leaving out any "
        f"nuclear stain: {', '.join(names)}."
    )
