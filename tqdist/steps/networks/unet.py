"""The U-Net in PyTorch, for training."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from tqdist.raster import Array
from tqdist.steps.networks.design import CELL_PX, Design


class UNet(nn.Module):
    """Turns (image, channel, y, x) pixels into logits. Sides must be multiples of the stride.

    A new network has batch normalisation. Its file has that folded into the weights, so one
    that is read back has none, and a few small images cannot upset its statistics.
    """

    def __init__(self, design: Design, *, seed: int = 0, normalised: bool = True) -> None:
        super().__init__()
        self.design, self.layers = design, design.layers
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            self.convolutions = nn.ModuleList(
                nn.Conv2d(*each[:4], each.padding, bias=not (normalised and each.rectified))
                for each in self.layers
            )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(each.outputs) if normalised and each.rectified else nn.Identity()
            for each in self.layers
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the logits."""
        aside = []
        for layer, convolve, norm in zip(self.layers, self.convolutions, self.norms, strict=True):
            if layer.descends:
                aside.append(pixels)
                pixels = functional.max_pool2d(pixels, 2)
            pixels = norm(convolve(pixels))
            if layer.rectified:
                pixels = pixels.relu_()
            if layer.ascends:
                pixels = functional.interpolate(pixels, scale_factor=2) + aside.pop()
        return functional.pixel_shuffle(pixels.contiguous(), CELL_PX)

    def start_at(self, *logits: float) -> None:
        """Bias each output towards its usual value, which spares a rare class many steps."""
        with torch.no_grad():
            bias = self.get_parameter(f"convolutions.{len(self.layers) - 1}.bias")
            bias.copy_(torch.tensor(logits).repeat_interleave(CELL_PX**2))

    def weights(self) -> dict[str, Array]:
        """Return each convolution's weight and bias by name, with the normalisation folded in."""
        weights = {}
        for index, (each, norm) in enumerate(zip(self.convolutions, self.norms, strict=True)):
            assert isinstance(each, nn.Conv2d)
            pair = each.weight, each.bias
            if isinstance(norm, nn.BatchNorm2d):
                mean, variance = norm.get_buffer("running_mean"), norm.get_buffer("running_var")
                pair = fuse_conv_bn_weights(*pair, mean, variance, norm.eps, norm.weight, norm.bias)
            for name, values in zip(("weight", "bias"), pair, strict=True):
                assert values is not None
                weights[f"convolutions.{index}.{name}"] = values.detach().numpy()
        return weights
