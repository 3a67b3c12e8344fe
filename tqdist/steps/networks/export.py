"""Writes a U-Net as ONNX, and reads it back to train further. Neither involves pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from tqdist.errors import InputError
from tqdist.steps.networks.card import Card
from tqdist.steps.networks.design import CELL_PX, Design
from tqdist.steps.networks.network import Network
from tqdist.steps.networks.unet import UNet

OPSET, IR_VERSION = 17, 8


def save(unet: UNet, path: Path, **fields: Any) -> None:
    """Write a model that ends in a sigmoid, with these fields of its `Card`.

    Weights are stored in float16, which halves the file, and are run in float32.
    """
    design, halves = unet.design, {k: v.astype(np.float16) for k, v in unet.weights().items()}
    if not all(np.isfinite(each).all() for each in halves.values()):
        raise InputError("The training diverged, and no model was written. Check the images.")
    constants = halves | {"twice": np.array([1, 1, 2, 2], np.float32)}
    pixels, scores = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["image", channels, "y", "x"])
        for name, channels in (("pixels", design.inputs), ("scores", design.outputs))
    )
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(_nodes(design), "unet", [pixels], [scores], tensors)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="tqdist"
    )
    helper.set_model_props(model, Card.of(design, **fields).as_metadata())
    path.write_bytes(model.SerializeToString())


def load(network: Network) -> UNet:
    """Return the U-Net of a model that `save` wrote."""
    if network.card.design is None:
        raise InputError(f"{network.path} was not made by tqdist, which cannot train it further.")
    unet = UNet(network.card.design, normalised=False)
    stored = onnx.load_model_from_string(network.path.read_bytes()).graph.initializer
    weights = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in stored}
    unet.load_state_dict({name: weights[name] for name in unet.state_dict()})
    return unet.eval()


def _nodes(design: Design) -> list[onnx.NodeProto]:
    """Spell out `UNet.forward` in the few operators that onnxruntime runs fastest."""
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    last, aside = "pixels", []
    for index, layer in enumerate(design.layers):
        if layer.descends:
            aside.append(last)
            last = add("MaxPool", last, kernel_shape=[2, 2], strides=[2, 2])
        names = (f"convolutions.{index}.{name}" for name in ("weight", "bias"))
        weights = [add("Cast", name, to=TensorProto.FLOAT) for name in names]
        last = add("Conv", last, *weights, pads=[layer.padding] * 4, strides=[layer.step] * 2)
        if layer.rectified:
            last = add("Relu", last)
        if layer.ascends:
            nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            last = add("Add", add("Resize", last, "", "twice", **nearest), aside.pop())
    logits = add("DepthToSpace", last, blocksize=CELL_PX, mode="CRD")
    return [*nodes, helper.make_node("Sigmoid", [logits], ["scores"])]
