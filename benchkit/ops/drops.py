"""The two regularisers of a 3D LUT, from the drop between each node and the next."""

from collections.abc import Sequence

import torch
from torch import Tensor

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import MAX_THREADS, WARP, Cuda
from benchkit.ops.registration import register, register_cost, register_gradients
from benchkit.ops.samples import to_float
from benchkit.ops.self_check import Comparison, Random, register_check


def lattice_drops(luts: Tensor) -> Tensor:
    """(N, 3, D, D, D) -> (N, 2): each LUT's roughness and reversals, as means along an axis, summed over the axes.

    Roughness is the squared drop, doubled at both ends of an axis. Reversals are the drops above zero.
    """
    if not (isinstance(luts, Tensor) and luts.is_floating_point()):
        raise ValueError("luts must be a floating-point tensor")
    if luts.ndim != 5 or luts.shape[1:] != (3, *[luts.shape[-1]] * 3) or luts.shape[-1] < 2:
        raise ValueError(f"luts must be (N, 3, D, D, D) with D >= 2, not {tuple(luts.shape)}")
    luts = to_float(luts)
    if not has_kernel("lattice_drops", luts):
        return plain_lattice_drops(luts)
    return torch.ops.benchkit.lattice_drops(luts.contiguous())


def plain_lattice_drops(luts: Tensor) -> Tensor:
    steps = torch.arange(luts.shape[-1] - 1, device=luts.device)
    emphasis = 1 + ((steps == 0) | (steps == len(steps) - 1))
    drops = -torch.stack([luts.movedim(axis, 4).diff() for axis in (2, 3, 4)], dim=1)
    return 3 * torch.stack([each.flatten(1).mean(1) for each in (drops.square() * emphasis, drops.relu())], dim=1)


def _output(luts: Tensor) -> Tensor:
    return luts.new_empty(luts.shape[0], 2)


def _on_cpu(cpu: Cpu, luts: Tensor, out: Tensor) -> None:
    cpu.launch("drops_forward", luts, out)


def _blocks(luts: Tensor) -> tuple[int, int]:
    """A block for each plane of each channel."""
    return len(luts) * 3 * luts.shape[-1], min(MAX_THREADS, -(-(luts.shape[-1] ** 2) // WARP) * WARP)


def _on_cuda(cuda: Cuda, luts: Tensor, out: Tensor) -> None:
    count, threads = blocks = _blocks(luts)
    sums = luts.new_empty(len(luts), count // len(luts) * threads // WARP, 2)
    cuda.launch("drops_forward", luts, blocks, luts, luts.shape[-1], sums)
    torch.sum(sums, 1, out=out)


def _gradients(grad: Tensor, wanted: Sequence[bool], luts: Tensor) -> Sequence[Tensor]:
    return [torch.ops.benchkit.lattice_drops_backward(luts, grad.contiguous())]


def _backward_output(luts: Tensor, grad: Tensor) -> Tensor:
    return torch.empty_like(luts)


def _backward_on_cpu(cpu: Cpu, luts: Tensor, grad: Tensor, out: Tensor) -> None:
    cpu.launch("drops_backward", luts, grad, out)


def _backward_on_cuda(cuda: Cuda, luts: Tensor, grad: Tensor, out: Tensor) -> None:
    cuda.launch("drops_backward", luts, _blocks(luts), luts, luts.shape[-1], grad, out)


def _comparison(image: Tensor, random: Random) -> Comparison:
    def as_luts(image: Tensor) -> Tensor:
        return to_float(image)[..., :25].unflatten(3, (5, 5)).contiguous()

    return (
        lambda image: torch.ops.benchkit.lattice_drops(as_luts(image)),
        lambda image: plain_lattice_drops(as_luts(image)),
        [],
    )


register("lattice_drops", _output, _on_cpu, _on_cuda)
register("lattice_drops_backward", _backward_output, _backward_on_cpu, _backward_on_cuda)
register_gradients("lattice_drops", _gradients, plain_lattice_drops)
register_check("lattice_drops", _comparison)
register_cost("lattice_drops", lambda luts: 3 * luts.numel() // luts[-1] * (luts[-1] - 1))
