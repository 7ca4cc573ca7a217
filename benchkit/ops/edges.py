"""Canny's edges. Following them takes as many steps as the picture asks for, which only a kernel does unwatched."""

import math
from functools import partial
from numbers import Real

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.backend import has_kernel
from benchkit.ops.cpu import Cpu
from benchkit.ops.cuda.launcher import Cuda, as_image, blocks_over
from benchkit.ops.pyramid import smoothed
from benchkit.ops.registration import register, register_cost
from benchkit.ops.samples import check_image, to_float
from benchkit.ops.self_check import Comparison, Random, register_check

_BELL = [math.exp(-(offset**2) / 2) for offset in range(3)]
GAUSSIAN = [height / (2 * sum(_BELL) - 1) for height in _BELL]
SHALLOW = math.tan(math.pi / 8)  # A slope below this is nearest to an axis. The kernels have it too.
MOST_PIXELS = 2**31 - 2  # The GPU numbers an image's pixels in 32 bits.


def canny(image: Tensor) -> Tensor:
    """Float (B, 3, H, W) -> (B, 1, H, W) of 0 and 1, with kornia's defaults. It passes no gradient."""
    red, green, blue = image.detach().split(1, dim=1)
    grey = F.pad(smoothed(0.299 * red + 0.587 * green + 0.114 * blue, GAUSSIAN), (1, 1, 1, 1), mode="replicate")
    across, down = grey[..., 2:] - grey[..., :-2], grey[:, :, 2:] - grey[:, :, :-2]
    across = across[:, :, :-2] + 2 * across[:, :, 1:-1] + across[:, :, 2:]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    return trace_edges(torch.cat([(across.square() + down.square() + 1e-6).sqrt(), across, down], dim=1), 0.1, 0.2)


def trace_edges(slopes: Tensor, weak: float, strong: float) -> Tensor:
    """1 on the ridges that are above `strong`, or that are joined to those by ridges above `weak`, and 0 elsewhere.

    Args:
        slopes: (B, 3, H, W): a gradient's magnitude, and its parts rightwards and downwards. A ridge's magnitude is
            above those of both its neighbours in that direction, to the nearest 45°, with 0 beyond the edges.

    Returns:
        Float (B, 1, H, W).
    """
    check_image(slopes)
    if not (isinstance(weak, (float, Real)) and isinstance(strong, (float, Real)) and 0 <= weak <= strong):
        raise ValueError(f"weak and strong must be numbers with 0 <= weak <= strong, not {weak!r} and {strong!r}")
    if not torch.compiler.is_exporting() and slopes.shape[2] * slopes.shape[3] > MOST_PIXELS:
        raise ValueError(f"an image must have at most {MOST_PIXELS} pixels, not the shape {tuple(slopes.shape)}")
    trace = torch.ops.benchkit.trace_edges if has_kernel("trace_edges", slopes) else plain_trace_edges
    return trace(slopes.detach(), weak, strong)


def plain_trace_edges(slopes: Tensor, weak: float, strong: float) -> Tensor:
    magnitude, across, down = to_float(slopes).split(1, dim=1)
    around, (height, width) = F.pad(magnitude, (1, 1, 1, 1)), slopes.shape[2:]

    def beside(y: int, x: int) -> Tensor:
        return torch.maximum(*(around.narrow(2, 1 + way * y, height).narrow(3, 1 + way * x, width) for way in (1, -1)))

    rival = torch.where((across > 0) == (down > 0), beside(1, 1), beside(1, -1))
    rival = torch.where(across.abs() <= SHALLOW * down.abs(), beside(1, 0), rival)
    rival = torch.where(down.abs() <= SHALLOW * across.abs(), beside(0, 1), rival)
    ridges = ((magnitude > rival) & (magnitude > weak)).to(magnitude.dtype)

    def grows(edges: Tensor, before: Tensor) -> Tensor:
        return (edges - before).sum() > 0

    def grow(edges: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        return F.max_pool2d(edges, 3, stride=1, padding=1) * ridges, edges.clone()

    both = ridges * (magnitude > strong), torch.zeros_like(ridges)
    if torch.compiler.is_exporting():
        return torch.while_loop(grows, grow, both)[0]
    while grows(*both):
        both = grow(*both)
    return both[0]


def _output(slopes: Tensor, weak: float, strong: float) -> Tensor:
    return slopes.new_empty(slopes.shape[0], 1, *slopes.shape[2:], dtype=torch.float32)


def _on_cpu(cpu: Cpu, slopes: Tensor, weak: float, strong: float, out: Tensor) -> None:
    cpu.launch("trace_edges", slopes, float(weak), float(strong), out)


def _on_cuda(cuda: Cuda, slopes: Tensor, weak: float, strong: float, out: Tensor) -> None:
    parents = out.new_empty(len(out), 1 + out[0].numel(), dtype=torch.int32)
    shared = slopes, blocks_over(slopes, 1), as_image(slopes), parents.data_ptr()
    cuda.launch("edges_find", *shared, float(weak), float(strong))
    cuda.launch("edges_join", *shared)
    cuda.launch("edges_mark", *shared, out)


def _comparison(image: Tensor, random: Random) -> Comparison:
    kernel, twin = (partial(each, weak=0.3, strong=0.9) for each in (torch.ops.benchkit.trace_edges, plain_trace_edges))
    return torch.no_grad()(kernel), twin, []


register("trace_edges", _output, _on_cpu, _on_cuda)
register_check("trace_edges", _comparison)
register_cost("trace_edges", lambda *_: 0)
