"""The backends under test, and the ways in which a (B, 3, H, W) tensor can lie in memory."""

import os

import pytest
import torch

from benchkit import ops
from tests.ops import emulator

DEVICE = torch.device(os.environ.get("BENCHKIT_TEST_DEVICE", "cpu"))
if "BENCHKIT_TEST_EMULATOR" in os.environ:
    emulator.install()


def _inside_a_larger_one(image):
    batch, _, height, width = image.shape
    larger = image.new_zeros(batch, 4, height + 3, 2 * width + 1)
    return larger[:, 1:, 2:-1, 1::2].copy_(image)


def _cropped(image):
    return torch.cat([image, image], dim=3)[..., : image.shape[3]]


LAYOUTS = {
    "planar": lambda image: image.contiguous(),
    "channels-last": lambda image: image.contiguous(memory_format=torch.channels_last),
    "transposed": lambda image: image.transpose(2, 3).contiguous().transpose(2, 3),
    "cropped": _cropped,
    "strided": _inside_a_larger_one,
}

every_backend = pytest.mark.parametrize("backend", ops.available_backends(DEVICE))
every_kernel = pytest.mark.parametrize("backend", ops.available_backends(DEVICE)[:-1])
on_cpu_kernels = pytest.mark.skipif("cuda" in ops.available_backends(DEVICE), reason="it is about the C++ kernels")


def values_and_gradients(backend, function, inputs, upstream):
    """`upstream` is the output's gradient, or makes it from the output."""
    inputs = [each.detach().requires_grad_() if torch.is_tensor(each) else each for each in inputs]
    with ops.use_backend(backend):
        output = function(*inputs)
        grad = upstream(output) if callable(upstream) else upstream
        return output, *torch.autograd.grad(output, list(filter(torch.is_tensor, inputs)), grad)
