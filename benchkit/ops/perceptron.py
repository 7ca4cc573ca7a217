"""Small networks on one pixel's colour, with weights of their own for each image."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import QUAD, Cuda, as_image, blocks_over, join_rows
from benchkit.ops.pieces import in_pieces
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_floats, check_image, from_float, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_WIDTH = 64  # Of a layer in the kernels, as a GPU holds its sums in registers. Wider ones go to the twin.
GROUP = 4  # The kernels sum this many outputs together.
DEEP_THREADS = 128  # As in cuda/perceptron.cu.


class Perceptron(NamedTuple):
    """Linear layers with a leaky ReLU between them. Weights without the batch's axis serve every image."""

    layers: Sequence[tuple[Tensor, Tensor]]  # Each one's weight, ([B,] outputs, inputs), and bias, ([B,] outputs).
    leak: float = 0.0  # The slope below 0, from 0 to 1.

    def apply(self, maps: Tensor) -> Tensor:
        """The plain, differentiable form: float (B, inputs, H, W) -> (B, outputs, H, W), for any numbers of those."""
        values = maps.flatten(2)
        for index, (weight, bias) in enumerate(self.layers):
            values = F.leaky_relu_(values, self.leak) if index else values
            values = torch.baddbmm(bias[..., None], weight.expand(values.shape[0], -1, -1), values)
        return values.unflatten(2, maps.shape[2:])


@torch.no_grad()
def perceptron_chain(image: Tensor, stages: Sequence[Perceptron], clamp: bool = False) -> Tensor:
    """For inference: each stage's `apply` in turn, in one pass, with no temporary of the image's size.

    Args:
        image: (B, 3, H, W) with any strides; floating point, uint8 or uint16.
        stages: each from three channels to three. They have one leak, and one number of layers, at least two.
        clamp: the result to [0, 1], with NaN as 0.

    Returns:
        A tensor with the shape and dtype of `image`.
    """
    check_image(image)
    for stage in stages:
        _check_stage(image, stage)
    forms = [(len(stage.layers), stage.leak) for stage in stages]
    if not forms or forms[1:] != forms[:-1]:
        raise ValueError("stages must be one or more, with one number of layers and one leak")
    if _width(stages) <= MAX_WIDTH and has_kernel("perceptron_chain", image):
        return _by_kernel(image, stages, clamp)
    return in_pieces(lambda piece, _: plain_perceptron_chain(piece, stages), image, 1 << 13, clamp)


def plain_perceptron_chain(image: Tensor, stages: Sequence[Perceptron]) -> Tensor:
    """Float (B, 3, H, W) -> the same, computed in the image's type."""
    for layers, leak in stages:
        converted = [(weight.to(image.dtype), bias.to(image.dtype)) for weight, bias in layers]
        image = Perceptron(converted, leak).apply(image)
    return image


def _check_stage(image: Tensor, stage: Perceptron) -> None:
    if not isinstance(stage, Perceptron):
        raise ValueError(f"a stage must be a Perceptron, not {type(stage).__name__}")
    if not (isinstance(stage.leak, (float, Real)) and 0 <= stage.leak <= 1):
        raise ValueError(f"leak must be a number from 0 to 1, not {stage.leak!r}")
    batch, inputs = image.shape[:2]
    for weight, bias in stage.layers:
        check_floats("weights and biases", image, weight, bias)
        outputs = weight.shape[-2] if weight.ndim > 1 else 0
        if outputs == 0 or (weight.shape != (outputs, inputs) and weight.shape != (batch, outputs, inputs)):
            raise ValueError(
                f"a weight must be (outputs, {inputs}) or ({batch}, outputs, {inputs}), not {tuple(weight.shape)}"
            )
        if bias.shape != (outputs,) and bias.shape != (batch, outputs):
            raise ValueError(f"a bias must be ({outputs},) or ({batch}, {outputs}), not {tuple(bias.shape)}")
        inputs = outputs
    if len(stage.layers) < 2 or inputs != 3:
        raise ValueError("a stage must have two layers or more, and three outputs from the last")


def _width(stages: Sequence[Perceptron]) -> int:
    """Of the widest layer, in whole groups."""
    return (max([bias.shape[-1] for stage in stages for _, bias in stage.layers]) + GROUP - 1) // GROUP * GROUP


def _by_kernel(image: Tensor, stages: Sequence[Perceptron], clamp: bool) -> Tensor:
    width, depth, leak = _width(stages), len(stages[0].layers) - 1, float(stages[0].leak)
    sizes = [3, *[width] * depth, GROUP]
    layers = [
        torch.stack([_rows(*stage.layers[at], image.shape[0], sizes[at], sizes[at + 1]) for stage in stages], dim=1)
        for at in range(depth + 1)
    ]
    if depth == 1:
        layers[1] = _with_leak_folded(layers[0], layers[1], leak)
    packed = torch.cat([layer.flatten(2) for layer in layers], dim=2)
    return torch.ops.benchkit.perceptron_chain(image, packed, width, depth, leak, clamp)


def _rows(weight: Tensor, bias: Tensor, batch: int, inputs: int, outputs: int) -> Tensor:
    """(B, 1 + inputs, outputs): a row of biases, and then one of weights for each input, padded with zeros."""
    rows = torch.cat([bias.expand(batch, -1)[:, None], weight.expand(batch, -1, -1).mT], dim=1).float()
    return F.pad(rows, (0, outputs - rows.shape[2], 0, 1 + inputs - rows.shape[1]))


def _with_leak_folded(hidden: Tensor, last: Tensor, leak: float) -> Tensor:
    """The rows of `last` for a plain ReLU, which saves a seventh of the work, and then three for the colour itself.

    A leaky ReLU is (1 − leak)·relu(x) + leak·x, and the second term is affine in the colour.
    """
    bias, weights = last[..., :1, :], last[..., 1:, :]
    affine = leak * (hidden[..., None] * weights[..., None, :, :]).sum(-2)  # Autocast would round a matrix product.
    return torch.cat([bias + affine[..., :1, :], (1 - leak) * weights, affine[..., 1:, :]], dim=-2)


def _output(image: Tensor, packed: Tensor, width: int, depth: int, leak: float, clamp: bool) -> Tensor:
    return torch.empty_like(image)


def _on_cpu(cpu: Cpu, *arguments: Any) -> None:
    cpu.launch("perceptron_chain", *arguments)


def _on_cuda(cuda: Cuda, *arguments: Any) -> None:
    image, packed, width, depth, leak, clamp, out = arguments
    image, out = join_rows(image, out)
    given = as_image(image), (packed.data_ptr(), *packed.shape[1:], width, depth), clamp, as_image(out)
    if depth == 1:
        cuda.launch("perceptron_shallow", image, blocks_over(image, QUAD), *given)
    else:
        blocks = len(image) * image.shape[2] * math.ceil(image.shape[3] / DEEP_THREADS)
        cuda.launch("perceptron_deep", image, (blocks, DEEP_THREADS), *given, leak)


def _cost(image: torch.Size, packed: torch.Size, width: int, depth: int, *_: object) -> int:
    """With every hidden layer as wide as it is packed."""
    return image.numel() // 3 * packed[1] * (2 * 3 * width + (depth - 1) * width**2)


def _comparison(image: Tensor, random: Random) -> Comparison:
    """On a GPU, one hidden layer and several have a kernel each. The first gets the ragged image."""
    widths = (3, 10, 3) if image.shape[3] < 64 else (3, 10, 7, 3)
    shapes = [shape for inputs, outputs in pairwise(widths) for shape in ((outputs, inputs), (outputs,))]

    def stages(tensors: Sequence[Tensor]) -> list[Perceptron]:
        return [Perceptron(list(zip(tensors[::2], tensors[1::2], strict=True)), 0.1)] * 2

    @torch.no_grad()
    def kernel(image: Tensor, *tensors: Tensor) -> Tensor:
        return _by_kernel(image, stages(tensors), True)

    def twin(image: Tensor, *tensors: Tensor) -> Tensor:
        return from_float(saturate(plain_perceptron_chain(to_float(image), stages(tensors))), image.dtype)

    return kernel, twin, [random(len(image), *shape) - 0.4 for shape in shapes]


register("perceptron_chain", _output, _on_cpu, _on_cuda)
register_check("perceptron_chain", _comparison)
register_cost("perceptron_chain", _cost)
