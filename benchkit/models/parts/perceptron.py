"""A small network on one pixel's colour, with weights of its own for each image."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.pieces import in_pieces

CPU_PIXELS = 1 << 13


class Perceptron(NamedTuple):
    layers: list[tuple[Tensor, Tensor]]  # Each one's weight, (B, outputs, inputs), and bias, (B, outputs, 1).
    leak: float  # The slope below 0, between layers.

    def apply(self, image: Tensor) -> Tensor:
        """The plain, differentiable form, on a float image."""
        values = image.flatten(2)
        for index, (weight, bias) in enumerate(self.layers):
            values = torch.baddbmm(bias, weight, F.leaky_relu_(values, self.leak) if index else values)
        return values.view(image.shape)


@torch.no_grad()
def apply_in_turn(perceptrons: Sequence[Perceptron], image: Tensor, clamp: bool) -> Tensor:
    """For inference. Rows stand in for the batch, which gives each thread its own, in buffers that stay in cache."""

    @cache
    def buffer(layer: int, *shape: int) -> Tensor:
        return image.new_empty(shape, dtype=torch.float64 if image.dtype == torch.float64 else torch.float32)

    def edit_one(number: int, values: Tensor) -> Tensor:
        rows, _, width = values.shape
        for layers, leak in perceptrons:
            for index, (weight, bias) in enumerate(layers):
                out = buffer(index, rows, weight.shape[1], width)
                weights = weight[number].to(out).expand(rows, -1, -1)
                values = torch.baddbmm(
                    bias[number].to(out), weights, F.leaky_relu_(values, leak) if index else values, out=out
                )
        return values.transpose(0, 1).clone()

    def edit(piece: Tensor, _: slice) -> Tensor:
        return torch.stack([edit_one(number, one.transpose(0, 1)) for number, one in enumerate(piece)])

    return in_pieces(edit, image, max(CPU_PIXELS, torch.get_num_threads() * image.shape[3]), clamp)
