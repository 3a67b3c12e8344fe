"""The one U-Net design, as a list of layers that both PyTorch and the ONNX file follow."""

from itertools import pairwise
from typing import NamedTuple

from pydantic import Field, PositiveInt

from tqdist.image import Frozen

CELL_PX = 2
"""The first layer folds squares of this side into channels, and the last unfolds them.

A CPU is far quicker on many channels at half size than on a few at full size.
"""


class Layer(NamedTuple):
    """A zero-padded convolution, and what comes before and after it."""

    inputs: int
    outputs: int
    side: int = 3
    step: int = 1
    descends: bool = False
    """Its input is put aside, and then halved by a 2 × 2 maximum."""
    ascends: bool = False
    """Its output is doubled in size, and added to the last input that was put aside."""
    rectified: bool = True

    @property
    def padding(self) -> int:
        """The zeros on each side of its input."""
        return (self.side - self.step) // 2


class Design(Frozen):
    """A U-Net's channel counts. `widths` has one for each level, from half size downwards.

    Multiples of 16 fill the CPU's vectors. Three levels see 42 px around a pixel, and four 90.
    """

    inputs: PositiveInt
    outputs: PositiveInt
    widths: tuple[PositiveInt, ...] = Field((16, 32, 64), min_length=1, max_length=6)

    @property
    def layers(self) -> list[Layer]:
        """The layers, in the order in which they run."""
        top, levels = self.widths[0], list(pairwise(self.widths))
        layers = [Layer(self.inputs, top, 2 * CELL_PX, CELL_PX), Layer(top, top)]
        for fine, coarse in levels:
            layers += [Layer(fine, coarse, descends=True), Layer(coarse, coarse)]
        for fine, coarse in reversed(levels):
            layers += [Layer(coarse, fine, 1, ascends=True), Layer(fine, fine)]
        return [*layers, Layer(top, self.outputs * CELL_PX**2, rectified=False)]

    @property
    def stride_px(self) -> int:
        """The least shift of the input that shifts the output and changes nothing else."""
        return CELL_PX << (len(self.widths) - 1)

    @property
    def reach_px(self) -> int:
        """How far the network looks from a pixel, wherever that lies within a stride."""
        return max(self._reach_from(pixel) for pixel in range(self.stride_px))

    def _reach_from(self, pixel: int) -> int:
        """Follow one pixel's dependence leftwards to the input. The right side mirrors it."""
        first = pixel // CELL_PX
        for layer in reversed(self.layers):
            first = first // 2 if layer.ascends else first
            first = first * layer.step - layer.padding
            first = first * 2 if layer.descends else first
        return pixel - first
