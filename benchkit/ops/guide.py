"""The curve guide, which gives each pixel its depth in a bilateral grid."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import QUAD, WARP, Cuda, Struct, as_image, blocks_over, join_rows
from benchkit.ops.registration import gradient_like, register, register_cost, register_gradients
from benchkit.ops.samples import check_floats, check_image, saturate, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

MAX_KNOTS = 1 << 20  # The kernels index the parameters' sums in 32 bits.


class Curves(NamedTuple):
    matrix: Tensor  # (3, 3), [output, input]
    bias: Tensor  # (3,)
    projection: Tensor  # (3,)
    offset: Tensor  # (1,)
    shifts: Tensor  # (3, K)
    slopes: Tensor  # (3, K)

    @classmethod
    def identity(cls, knots: int) -> Self:
        """Curves whose guide is the mean of the channels."""
        shifts = (torch.arange(knots) / knots).repeat(3, 1)
        return cls(torch.eye(3), torch.zeros(3), torch.full((3,), 1 / 3), torch.zeros(1), shifts, (shifts == 0).float())

    def pack(self) -> Tensor:
        """All in one vector of 16 + 6K, as the kernels take them."""
        knots, shapes = self.shifts.numel() // 3, [part.shape for part in self]
        if shapes != [(3, 3), (3,), (3,), (1,), (3, knots), (3, knots)] or knots > MAX_KNOTS:
            raise ValueError(f"curves must have the shapes of Curves.identity(K), K <= {MAX_KNOTS}, not {shapes}")
        return torch.cat([part.flatten() for part in self]).float()

    @classmethod
    def unpack(cls, packed: Tensor) -> Self:
        matrix, bias, projection, offset = packed[:16].split([9, 3, 3, 1])
        return cls(matrix.view(3, 3), bias, projection, offset, *packed[16:].view(2, 3, -1))


def curve_guide(image: Tensor, curves: Curves) -> Tensor:
    """(B, 3, H, W) -> float (B, 1, H, W) in [0, 1].

    Each pixel goes through a colour matrix, a piecewise-linear curve for each channel, and a projection.
    """
    check_image(image)
    packed = pack_for(image, curves)
    if not has_kernel("curve_guide", image):
        return plain_curve_guide(image, curves)
    return torch.ops.benchkit.curve_guide(image, packed)


def plain_curve_guide(image: Tensor, curves: Curves) -> Tensor:
    pixels = to_float(image).permute(0, 2, 3, 1)
    mixed = (pixels[..., None, :] * curves.matrix).sum(-1) + curves.bias
    bent = ((mixed[..., None] - curves.shifts).relu() * curves.slopes).sum(-1)
    return saturate((bent * curves.projection).sum(-1) + curves.offset)[:, None]


def pack_for(image: Tensor, curves: Curves) -> Tensor:
    if not isinstance(curves, Curves):
        raise ValueError(f"curves must be Curves, not {type(curves).__name__}")
    check_floats("curves", image, *curves)
    return curves.pack()


def as_curves(packed: Tensor | None) -> Struct:
    """As `Curves` in cuda/curves.cuh."""
    return (0, 0) if packed is None else (packed.data_ptr(), (packed.shape[-1] - 16) // 6)


def _output(image: Tensor, curves: Tensor) -> Tensor:
    return curves.new_empty(image.shape[0], 1, *image.shape[2:])


def _on_cpu(cpu: Cpu, image: Tensor, curves: Tensor, out: Tensor) -> None:
    cpu.launch("guide_forward", image, curves, out)


def _on_cuda(cuda: Cuda, image: Tensor, curves: Tensor, out: Tensor) -> None:
    [image] = join_rows(image)
    cuda.launch("guide_forward", image, blocks_over(image, QUAD), as_image(image), as_curves(curves), out)


def _gradients(grad: Tensor, wanted: Sequence[bool], image: Tensor, curves: Tensor) -> Sequence[Tensor]:
    return torch.ops.benchkit.curve_guide_backward(image, curves, grad, wanted[0])


def _backward_outputs(image: Tensor, curves: Tensor, grad: Tensor, of_image: bool) -> tuple[Tensor, Tensor]:
    return gradient_like(image, of_image), torch.empty_like(curves)


def _backward_on_cpu(
    cpu: Cpu, image: Tensor, curves: Tensor, grad: Tensor, _: bool, grad_image: Tensor, grad_curves: Tensor
) -> None:
    # Parts of a fixed length keep the sum the same on any number of threads.
    sums = curves.new_empty(1 + grad.numel() // (1 << 14), len(curves))
    cpu.launch("guide_backward", image, curves, grad.contiguous(), grad_image, sums)
    torch.sum(sums, 0, out=grad_curves)


def _backward_on_cuda(
    cuda: Cuda, image: Tensor, curves: Tensor, grad: Tensor, _: bool, grad_image: Tensor, grad_curves: Tensor
) -> None:
    image, grad_image = join_rows(image, grad_image)
    count, threads = blocks = blocks_over(image, QUAD)
    sums = curves.new_empty(count * threads // WARP, len(curves))
    arguments = as_image(image), as_curves(curves), grad.contiguous(), as_image(grad_image), sums
    cuda.launch("guide_backward", image, blocks, *arguments)
    torch.sum(sums, 0, out=grad_curves)


def guide_cost(image: torch.Size, curves: torch.Size) -> int:
    """For each channel of each pixel: a row of the matrix, the knots and the projection."""
    return image.numel() * (3 + (curves[-1] - 16) // 6 + 1)


def random_curves(random: Random) -> Curves:
    return Curves(*(part + 0.1 * random(part.shape) for part in Curves.identity(4)))


def _comparison(image: Tensor, random: Random) -> Comparison:
    def kernel(image: Tensor, *parts: Tensor) -> Tensor:
        return torch.ops.benchkit.curve_guide(image, Curves(*parts).pack())

    return kernel, lambda image, *parts: plain_curve_guide(image, Curves(*parts)), [*random_curves(random)]


register("curve_guide", _output, _on_cpu, _on_cuda)
register("curve_guide_backward", _backward_outputs, _backward_on_cpu, _backward_on_cuda)
register_gradients("curve_guide", _gradients, lambda image, packed: plain_curve_guide(image, Curves.unpack(packed)))
register_check("curve_guide", _comparison)
register_cost("curve_guide", guide_cost)
