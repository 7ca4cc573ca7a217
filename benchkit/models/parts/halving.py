"""A strided first layer that is quick to differentiate by its picture."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.ops.backend import needs_gradient


class HalvingConv2d(nn.Conv2d):
    """A convolution of stride 2. A CPU finds its input's gradient a vector of channels at a time, and has only three.

    Finding it for the four pixels of a 2×2 block at once fills twelve lanes, which is three times as fast.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int, padding: int) -> None:
        super().__init__(inputs, outputs, kernel, stride=2, padding=padding)

    def forward(self, image: Tensor) -> Tensor:
        if image.is_cpu and needs_gradient(image) and not torch.is_autocast_enabled("cpu"):
            return _ByBlocks.apply(image, self.weight, self.bias, self.padding[0])
        return super().forward(image)


class _ByBlocks(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(image: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
        return F.conv2d(image, weight, bias, 2, padding)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.padding = inputs[3]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (image, weight), padding = ctx.saved_tensors, ctx.padding
        settings = [len(weight)], [2, 2], [padding] * 2, [1, 1], False, [0, 0], 1, [False, True, True]
        _, of_weight, of_bias = torch.ops.aten.convolution_backward(grad, image, weight, *settings)
        spare = 2 - weight.shape[-1] % 2  # Makes the kernel even, and long enough to reach the last pixel.
        blocks = F.conv_transpose2d(grad, F.pixel_unshuffle(F.pad(weight, (0, spare, 0, spare)), 2))
        of_image = F.pixel_shuffle(blocks, 2).narrow(2, padding, image.shape[2]).narrow(3, padding, image.shape[3])
        return of_image, of_weight, of_bias, None
