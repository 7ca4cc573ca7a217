"""Multiply-adds, against counts made by hand."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from benchkit import ops
from benchkit.models.adapter import as_model
from benchkit.models.catalog import find_method
from benchkit.models.counting import SIZES, count_by_running, count_by_shapes, usual_counts
from benchkit.ops.self_check import operators
from tests.ops.cases.perceptron import random_layers

CPU = torch.device("cpu")


def lut3d_by_hand(width, height):
    thumbnail = 4 * 3 * 256**2
    blocks = 9 * (3 * 16 * 128**2 + 16 * 32 * 64**2 + 32 * 64 * 32**2 + 64 * 128 * 16**2 + 128 * 128 * 8**2)
    head, blend = 3 * 128 * 8**2, 3 * 3 * 33**3
    return thumbnail + blocks + head + blend + 8 * 3 * width * height


def csrnet_by_hand(width, height):
    first, second, third = {
        (720, 480): (358 * 238, 179 * 119, 90 * 60),
        (1920, 1080): (958 * 538, 479 * 269, 240 * 135),
    }[width, height]
    condition = 3 * 32 * 49 * first + 32 * 32 * 9 * (second + third)
    return condition + 2 * 32 * (64 + 64 + 3) + (3 * 64 + 64 * 64 + 64 * 3) * width * height


@pytest.mark.parametrize("size", [(720, 480), (1920, 1080)])
@pytest.mark.parametrize(("name", "by_hand"), [("lut3d", lut3d_by_hand), ("csrnet", csrnet_by_hand)])
@pytest.mark.parametrize("backend", [ops.available_backends()[0], "reference"])
def test_counts_match_those_made_by_hand(name, by_hand, size, backend):
    with ops.use_backend(backend):
        assert count_by_shapes(as_model(find_method(name).build({}), CPU), *size) == by_hand(*size)


@pytest.mark.parametrize("name", ["adaint", "auto", "bilateralops", "hdrnet", "neurop", "upe"])
def test_shapes_count_as_running_does(name):
    model = as_model(find_method(name).build({}), CPU)
    assert count_by_shapes(model, 64, 48) == count_by_running(model, 64, 48, CPU)


def test_pytorchs_counter_can_see_the_operators():
    image, grid, curves = torch.rand(1, 3, 4, 5), torch.rand(1, 12, 2, 2, 2), ops.Curves.identity(16)
    with FlopCounterMode(display=False, custom_mapping=ops.flop_formulas()) as counter:
        ops.slice_apply(grid, ops.curve_guide(image, curves), image)
        ops.slice_chain(image, [(grid, curves)] * 2)
    assert counter.get_total_flops() == 2 * 3 * 20 * ((9 + 3 * 16 + 3) + (12 * 8 + 9))


@pytest.mark.parametrize(("widths", "by_hand"), [((3, 8, 3), 24 + 24), ((3, 8, 8, 3), 24 + 64 + 24)])
def test_a_chain_of_perceptrons_costs_what_its_layers_do(widths, by_hand):
    with FlopCounterMode(display=False, custom_mapping=ops.flop_formulas()) as counter:
        ops.perceptron_chain(torch.rand(2, 3, 4, 5), [ops.Perceptron(random_layers(widths))] * 3)
    assert counter.get_total_flops() == 2 * 40 * 3 * by_hand


class Users(nn.Module):
    """A convolution, attention among 16 tokens, and a LUT of its own."""

    size_multiple = 1

    def __init__(self, look=lambda image: None):
        super().__init__()
        self.look, self.lut = look, torch.rand(1, 3, 5, 5, 5)
        self.convolution, self.attention = nn.Conv2d(3, 3, 3, padding=1), nn.MultiheadAttention(4, 2, batch_first=True)

    def forward(self, image):
        self.look(image)
        self.last = tokens = image[:, 0, :16, :4]
        image = self.convolution(image) + self.attention(tokens, tokens, tokens, need_weights=False)[0].mean()
        return F.grid_sample(self.lut, image.permute(0, 2, 3, 1)[:, None], align_corners=True)[:, :, 0]


def test_a_users_model_is_counted_as_far_as_it_can_be_and_left_as_it_was():
    def counts(*arguments):
        module = Users(*arguments)
        state, found = torch.get_rng_state(), usual_counts(as_model(module, CPU), CPU)
        assert not hasattr(module, "last") and torch.equal(state, torch.get_rng_state())
        return found

    expected = {f"{w}x{h}": (81 + 24) * w * h + 4 * 16 * 4 * 4 + 2 * 16 * 16 * 4 for w, h in SIZES}
    assert counts() == expected
    assert counts(lambda image: image.max().item()) == {"256x256": expected["256x256"]}
    assert counts(lambda image: 1 / 0) == {}


def test_every_operator_states_its_cost():
    assert {getattr(torch.ops.benchkit, name) for name in operators()} <= ops.flop_formulas().keys()
