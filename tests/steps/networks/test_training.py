"""These need the `train` extra, so they import it only once it is known to be there."""

from importlib.util import find_spec

import numpy as np
import pytest

from tests.conftest import require
from tqdist.errors import InputError
from tqdist.steps.networks import Design, Network, Zoom

DESIGN = Design(inputs=2, outputs=1, widths=(8, 8))


@pytest.fixture(scope="module", autouse=True)
def torch():
    require(find_spec("torch") and find_spec("onnx"), "the train extra")
    import torch

    torch.set_num_threads(1)
    return torch


def example(rng):
    """Two planes of blocks. The answer is where the first is the brighter."""
    pixels = rng.normal(size=(2, 4, 4)).repeat(4, 1).repeat(4, 2).astype(np.float32)
    return pixels, pixels[:1] > pixels[1:]


def trained(torch, steps, seed=0):
    from tqdist.steps.networks.training import Schedule, fit
    from tqdist.steps.networks.unet import UNet

    unet, loss = UNet(DESIGN, seed=seed), torch.nn.functional.binary_cross_entropy_with_logits
    fit(unet, example, loss, Schedule(steps, 0.02, seed=seed))
    return unet


def test_a_tiny_network_learns_and_its_file_gives_the_same_answers(torch, tmp_path, caplog):
    from tqdist.steps.networks.export import load, save

    with caplog.at_level("INFO", "tqdist"):
        unet = trained(torch, 80)
    assert "Step 80 of 80" in caplog.text
    save(unet, tmp_path / "a.onnx", kind="blocks", threshold=0.3, held_out={"f1": 0.5})
    network = Network.open(tmp_path / "a.onnx", inputs=2, outputs=1)
    card = network.card
    assert (card.kind, card.threshold, card.held_out) == ("blocks", 0.3, {"f1": 0.5})
    pixels, wanted = example(np.random.default_rng(9))
    scores = network.maps(pixels, Zoom()).values
    assert np.mean((scores > 0.5) == wanted) > 0.85
    for each, tolerance in ((unet, 0.02), (load(network), 1e-5)):
        own = each(torch.tensor(pixels[None])).sigmoid().detach().numpy()[0]
        np.testing.assert_allclose(scores, own, atol=tolerance)


def test_the_seed_fixes_the_weights(torch):
    first, again, other = (trained(torch, 3, seed).weights() for seed in (1, 1, 2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not any(np.array_equal(first[name], other[name]) for name in first)


@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_the_stated_reach_is_how_far_a_pixel_is_felt(torch, levels):
    from tqdist.steps.networks.unet import UNet

    design = Design(inputs=1, outputs=1, widths=(1,) * levels)
    unet, stride = UNet(design, normalised=False), design.stride_px
    for name, values in unet.state_dict().items():
        values.fill_(name.endswith("weight"))
    reaches = []
    for x in range(128, 128 + stride):
        pixels = torch.zeros(1, 1, stride, 256)
        pixels[..., x] = 1
        reaches.append(abs(unet(pixels)[0, 0, 0].nonzero() - x).max().item())
    assert max(reaches) == design.reach_px


def own_model(path, *operators, **metadata):
    """A 5 × 5 mean and then these operators, as another tool would write it."""
    from onnx import TensorProto, helper

    nodes = [helper.make_node("AveragePool", ["t0"], ["t1"], kernel_shape=[5, 5], pads=[2] * 4)]
    nodes += [helper.make_node(op, [f"t{i}"], [f"t{i + 1}"]) for i, op in enumerate(operators, 1)]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 1, "y", "x"])]
        for name in ("t0", f"t{len(nodes)}")
    ]
    opsets = [helper.make_opsetid("", 17)]
    model = helper.make_model(helper.make_graph(nodes, "own", *ends), opset_imports=opsets)
    model.ir_version = 8
    helper.set_model_props(model, {"author": "a lab", "kind": "own", "stride_px": "1", **metadata})
    path.write_bytes(model.SerializeToString())
    return Network.open(path, inputs=1, outputs=1)


def test_a_model_from_another_tool_runs_but_cannot_be_trained_further(tmp_path):
    from tqdist.steps.networks.export import load

    network = own_model(tmp_path / "a.onnx", "Sigmoid", reach_px="2")
    np.testing.assert_allclose(network.maps(np.zeros((1, 7, 9)), Zoom()).values, 0.5)
    with pytest.raises(InputError, match="not made by tqdist"):
        load(network)


@pytest.mark.parametrize(
    ("operators", "metadata", "message"),
    [
        (["Sigmoid"], {}, "`reach_px`: Field required"),
        (["Sigmoid"], {"reach_px": "2", "threshold": "50"}, "`threshold`: .*less than 1"),
        (["Neg"], {"reach_px": "2"}, "End it with a sigmoid"),
        (["Sigmoid"], {"reach_px": "1"}, r"`reach_px` \(1\)"),
        (["MeanVarianceNormalization", "Sigmoid"], {"reach_px": "2"}, "whole window"),
    ],
)
def test_a_model_that_breaks_the_contract_is_refused(tmp_path, operators, metadata, message):
    with pytest.raises(InputError, match=message):
        own_model(tmp_path / "a.onnx", *operators, **metadata)
