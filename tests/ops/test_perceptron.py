"""What is particular to `perceptron_chain`."""

import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import Perceptron, perceptron_chain
from tests.ops.cases.perceptron import random_layers
from tests.ops.layouts import every_backend, every_kernel


def test_the_twin_is_pytorchs_layers_for_any_channels():
    first, last, maps = nn.Linear(9, 16), nn.Linear(16, 2), torch.randn(2, 9, 4, 5)
    network = Perceptron([(first.weight, first.bias), (last.weight, last.bias)], 0.2)
    assert_close(network.apply(maps), nn.Sequential(first, nn.LeakyReLU(0.2), last)(maps.movedim(1, 3)).movedim(3, 1))


@every_backend
@pytest.mark.parametrize("hidden", [(64,), (64, 64), (65, 4)], ids=str)
def test_the_widest_layers_and_wider_ones_with_stages_of_unlike_widths(backend, hidden):
    image = torch.rand(2, 3, 1, 70)
    wide, narrow = (Perceptron(random_layers((3, *each, 3), 2), 0.1) for each in (hidden, [2] * len(hidden)))
    with ops.use_backend(backend):
        assert_close(perceptron_chain(image, [narrow, wide]), wide.apply(narrow.apply(image)))


@every_kernel
@pytest.mark.parametrize("hidden", [(16,), (16, 16)], ids=str)
def test_no_bit_of_a_result_depends_on_the_pixels_beside_it(backend, hidden):
    """Runs of one colour have silent units, which are skipped. Mixed, they have few."""
    image, order = torch.randn(1, 3, 1, 4).repeat_interleave(64, 3), torch.randperm(256)
    image[0, 0, 0, 70] = math.nan
    stages = [Perceptron(random_layers((3, *hidden, 3)))]
    with ops.use_backend(backend):
        in_runs, mixed = perceptron_chain(image, stages), perceptron_chain(image[..., order], stages)
    assert_close(in_runs[..., order], mixed, atol=0, rtol=0, equal_nan=True)
    assert torch.equal(in_runs.isnan(), image.isnan().any(1, keepdim=True).expand_as(image))
