"""What a model says about itself, in its ONNX file's metadata."""

import json
from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator

from tqdist.image import Frozen
from tqdist.steps.networks.design import Design

MOST_REACH_PX = 512


class Card(Frozen):
    """Each field is one metadata entry of the same name. Lengths are in the model's own pixels."""

    kind: str = Field(description="What the model finds, such as `nuclei` or `lymphocyte`.")
    stride_px: int = Field(ge=1, le=256, description="The factor by which it shrinks its input.")
    reach_px: int = Field(ge=0, le=MOST_REACH_PX, description="How far it looks from a pixel.")
    threshold: float = Field(0.5, gt=0, lt=1, description="The least score of an object.")
    pixel_size_um: float | None = Field(None, gt=0, description="Images are resampled to this.")
    diameter_px: float | None = Field(
        None, gt=0, description="Or they are resampled until a typical object is this wide."
    )
    origin: str = Field("", description="What it was trained on.")
    held_out: dict[str, float] = Field({}, description="Its figures on images left out.")
    design: Design | None = Field(None, description="Its layers, if tqdist can train it further.")

    @field_validator("held_out", "design", mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value

    @classmethod
    def of(cls, design: Design, **fields: Any) -> Self:
        """Return the card of one of our own networks, whose stride and reach are known."""
        return cls(design=design, stride_px=design.stride_px, reach_px=design.reach_px, **fields)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> Self:
        """Read a card, passing over the entries that other tools leave."""
        return cls.model_validate(
            {key: metadata[key] for key in metadata.keys() & cls.model_fields}
        )

    def as_metadata(self) -> dict[str, str]:
        """Return the entries to store."""
        fields = self.model_dump(exclude_none=True).items()
        return {
            key: value if isinstance(value, str) else json.dumps(value) for key, value in fields
        }
