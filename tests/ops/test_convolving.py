import pytest
import torch
from torch import nn
from torch.nn import functional as F

from benchkit.ops.backend import REFERENCE, available_backends, use_backend
from benchkit.ops.convolving import convolve
from tests.ops.layouts import on_cpu_kernels

# Inputs, outputs, kernel, stride and padding.
LAYERS = [(3, 32, 7, 2, 1), (3, 8, 3, 2, 1), (8, 16, 3, 1, 1), (16, 4, 1, 2, 0), (16, 96, 1, 1, 0), (5, 44, 2, 3, 2)]


def with_gradients(out, inputs, **settings):
    weights = torch.randn(out.shape, generator=torch.Generator().manual_seed(0))
    return out, *torch.autograd.grad(out, [each for each in inputs if each.requires_grad], weights, **settings)


@on_cpu_kernels
@pytest.mark.parametrize("backend", available_backends())
@pytest.mark.parametrize("shape", LAYERS)
def test_values_and_gradients_are_those_of_the_layer(backend, shape):
    torch.manual_seed(0)
    layer = nn.Conv2d(*shape)
    for batch, height, width, slope in [(1, 5, 5, 0), (3, 13, 18, 0.01), (2, 16, 7, 1)]:
        maps = torch.randn(batch, shape[0], height, width, requires_grad=batch > 1)
        inputs = [maps, *layer.parameters()]
        with use_backend(backend):
            out = convolve(layer, maps, slope)
        assert ("_Convolve" in out.grad_fn.name()) == (backend != REFERENCE)
        expected = with_gradients(F.leaky_relu(layer(maps), slope), inputs)
        torch.testing.assert_close(with_gradients(out, inputs), expected, atol=1e-4, rtol=1e-4)


@on_cpu_kernels
def test_gradients_can_be_differentiated():
    torch.manual_seed(0)
    layer, maps = nn.Conv2d(4, 4, 3, padding=1), torch.randn(2, 4, 6, 6, requires_grad=True)

    def second(apply):
        first = with_gradients(apply(apply(maps)), [maps, layer.weight], create_graph=True)
        return torch.autograd.grad(sum(each.square().mean() for each in first), [maps, *layer.parameters()])

    torch.testing.assert_close(second(lambda x: convolve(layer, x, 0.1)), second(lambda x: F.leaky_relu(layer(x), 0.1)))


@pytest.mark.parametrize(
    "odd", [{"groups": 2}, {"dilation": 2}, {"bias": False}, {"stride": (1, 2)}, {"padding": "same"}]
)
def test_other_layers_are_left_to_pytorch(odd):
    layer, maps = nn.Conv2d(4, 4, 3, **odd), torch.randn(2, 4, 6, 6)
    assert torch.equal(convolve(layer, maps), layer(maps))


def test_a_hook_on_the_layer_is_called():
    layer = nn.Conv2d(4, 4, 1)
    layer.register_forward_hook(lambda layer, inputs, out: out * 0)
    assert not convolve(layer, torch.randn(2, 4, 6, 6)).any()
