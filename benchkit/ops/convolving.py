"""Training a convolution on small maps, where a CPU's library spends longer on arranging them than on multiplying."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchkit.ops.backend import cpu_kernels
from benchkit.ops.cpu import Cpu

MAX_PIXELS = 64 * 128  # A map is one thread's task, and should fit its cache.


def convolve(layer: nn.Module, maps: Tensor, slope: float = 1.0) -> Tensor:
    """`leaky_relu(layer(maps), slope)` of (B, C, H, W), for a slope from 0 to 1."""
    if torch.is_grad_enabled() and isinstance(layer, nn.Conv2d) and (cpu := cpu_kernels(maps)) and _suits(layer, maps):
        maps = maps.contiguous(memory_format=torch.channels_last)
        return _Convolve.apply(maps, layer.weight, layer.bias, layer.stride[0], layer.padding[0], slope, cpu)
    return _activate(layer(maps), slope)


def _activate(maps: Tensor, slope: float) -> Tensor:
    return maps if slope == 1 else F.leaky_relu_(maps, slope) if slope else maps.relu_()


def _suits(layer: nn.Conv2d, maps: Tensor) -> bool:
    outputs, inputs, *sides = layer.weight.shape
    return (
        (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros")
        and all(pair[0] == pair[1] for pair in (sides, layer.stride, layer.padding))
        and layer.bias is not None
        and not (layer._forward_pre_hooks or layer._forward_hooks or layer._backward_pre_hooks or layer._backward_hooks)
        and outputs % 4 == 0
        and maps.dtype == layer.weight.dtype == torch.float32
        and maps.shape[1:-2] == (inputs,)
        and maps.shape[2] * maps.shape[3] <= MAX_PIXELS
        and min(maps.shape[2:]) + 2 * int(layer.padding[0]) >= sides[0]
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
    )


def _by_pixel(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous()


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int, slope: float, cpu: Cpu
    ) -> Tensor:
        size = [(side + 2 * padding - weight.shape[2]) // stride + 1 for side in maps.shape[2:]]
        shape = len(maps), len(weight), *size
        out = torch.empty(shape, dtype=maps.dtype, device=maps.device, memory_format=torch.channels_last)
        ctx.cpu, ctx.settings = cpu, (stride, padding, float(slope))
        cpu.launch("convolve_forward", _by_pixel(maps), weight.contiguous(), bias, *ctx.settings, _by_pixel(out))
        ctx.save_for_backward(maps, weight, bias, None if slope == 1 else out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, bias, out), wanted = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():  # The gradients are to be differentiated. Aliases, or a shared weight counts twice.
            inputs = [each.view_as(each) for each in (maps, weight, bias)]
            twin = _activate(torch.conv2d(inputs[0], inputs[1], inputs[2], *ctx.settings[:2]), ctx.settings[2])
            exact = iter(torch.autograd.grad(twin, [*compress(inputs, wanted)], grad, create_graph=True))
            return tuple(next(exact) if is_wanted else None for is_wanted in wanted)
        maps, weight, grad = _by_pixel(maps), weight.contiguous(), _by_pixel(grad)
        shares = maps.new_empty(len(maps), weight.numel() // len(weight) + 1, -(-len(weight) // 16) * 16)
        found = torch.empty_like(maps) if wanted[0] else None, torch.empty_like(weight), torch.empty_like(bias)
        signs = grad if out is None else _by_pixel(out)  # At a slope of 1, any will do.
        ctx.cpu.launch("convolve_backward", maps, weight, *ctx.settings, signs, grad, shares, *found)
        return None if found[0] is None else found[0].permute(0, 3, 1, 2), *found[1:], None, None, None, None
