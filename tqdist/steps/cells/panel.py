"""Which markers to seek in an image, and in which of its channels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, model_validator

from tqdist.errors import InputError, suggest
from tqdist.image import ChannelRef, Frozen, ImageInfo
from tqdist.steps.cells.markers import KINDS, Kind, usual_marker


class Marker(Frozen):
    """One marker's settings. Its kind alone may stand for them."""

    kind: Kind | None = Field(None, description="Needed unless the marker is a usual one.")
    channel: ChannelRef | None = Field(None, description="By default, the one of the same name.")
    threshold: float | None = Field(None, gt=0, lt=1, description="The least score of a cell.")
    model: Path | None = Field(None, description="An ONNX model for this marker.")

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: Any) -> Any:
        return {"kind": value} if value is None or isinstance(value, str) else value


class Sought(NamedTuple):
    """A marker as it applies to one image."""

    name: str
    kind: Kind
    channel: int | None
    """None for the DAB of a brightfield image."""
    settings: Marker


def kind_of(name: str, settings: Marker) -> Kind | None:
    """Return a marker's stated kind, or else its usual one."""
    return settings.kind or KINDS.get(usual_marker(name) or "")


def is_h_dab(info: ImageInfo) -> bool:
    """Return whether an image is to be read as a colour picture of a brightfield slide."""
    return info.shape.c == 3 and (info.modality or info.rgb) in ("brightfield", True)


def in_brightfield(info: ImageInfo, markers: Mapping[str, Marker], step_name: str) -> list[Sought]:
    """Return the one marker that DAB shows."""
    if len(markers) != 1:
        raise InputError(
            f"{info.name} is a colour image, taken as H-DAB of one marker. Name it and its kind "
            f"(lymphocyte, nuclear or macrophage): --set '{step_name}.markers={{CD3: lymphocyte}}'."
            f" If it is fluorescence, set {step_name}.nuclear_channel too."
        )
    return [_sought(name, settings, None) for name, settings in markers.items()]


def in_fluorescence(info: ImageInfo, markers: Mapping[str, Marker], step_name: str) -> list[Sought]:
    """Return the stated markers with their channels, or else the usual ones that the image has."""
    markers = markers or {name: Marker() for name in map(usual_marker, info.channel_names) if name}
    if not markers:
        raise InputError(
            f"{info.name} has no channel named after a usual marker, such as CD3, FOXP3 or CD68. "
            "Give each marker's kind (lymphocyte, nuclear or macrophage) and channel: --set "
            f"'{step_name}.markers={{CD8: {{kind: lymphocyte, channel: NAME}}}}'. "
            f"{suggest('', info.channel_names)} If these are spectral bands, set unmix.library; "
            "if they are its dyes, set unmix.markers."
        )
    return [
        _sought(name, settings, _channel(info, name, settings, step_name))
        for name, settings in markers.items()
    ]


def _sought(name: str, settings: Marker, channel: int | None) -> Sought:
    kind = kind_of(name, settings)
    assert kind is not None  # The step refuses such a marker.
    return Sought(name, kind, channel, settings)


def _channel(info: ImageInfo, name: str, settings: Marker, step_name: str) -> int:
    if settings.channel is not None:
        return info.channel_index(settings.channel)
    names, usual = info.channel_names, usual_marker(name)
    alike = [each for each in names if each.casefold() == name.casefold()]
    alike = alike or [each for each in names if usual and usual_marker(each) == usual]
    if len(alike) > 1:
        raise InputError(
            f"{info.name} has {name} in several channels: {', '.join(alike)}. Say which to use: "
            f"--set '{step_name}.markers={{{name}: {{channel: NAME}}}}'."
        )
    return info.channel_index(alike[0] if alike else int(name) if name.isdecimal() else name)
