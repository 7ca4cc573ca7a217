"""Lookup in a 3D colour table."""

from typing import Any

import torch
from torch import Tensor

from benchkit.ops import reference
from benchkit.ops.backend import has_kernel, kernels, needs_gradient, register
from benchkit.ops.samples import check_image

MAX_LUT_SIZE = 256


def identity_lut(size: int) -> Tensor:
    """The (3, D, D, D) table that changes nothing."""
    steps = torch.linspace(0, 1, size)
    blue, green, red = torch.meshgrid(steps, steps, steps, indexing="ij")
    return torch.stack([red, green, blue])


def apply_lut(image: Tensor, lut: Tensor, out: Tensor | None = None, *, clamp: bool = False) -> Tensor:
    """Interpolate each pixel trilinearly in a LUT.

    Args:
        image: (B, 3, H, W) with any strides; floating point, or uint8 or uint16 for inference.
            Values are clamped to [0, 1] and NaN counts as 0. The gradient is 0 at and beyond both ends.
        lut: (3, D, D, D), or (B, 3, D, D, D) for one per image, indexed [channel, blue, green, red].
        out: where to write, for inference. It may be `image` itself.
        clamp: also clamp the result to [0, 1]. Integer results are always clamped and rounded.

    Returns:
        A tensor with the shape, dtype and layout of `image`.
    """
    luts = lut[None] if lut.ndim == 4 else lut
    _check(image, luts, out)
    differentiable = image.is_floating_point() and needs_gradient(image, lut)
    if out is not None and differentiable:
        raise ValueError("out= cannot carry gradients; leave it out, or call under torch.no_grad()")

    if not has_kernel("apply_lut", image):
        result = reference.apply_lut(image, luts, clamp)
        return (torch.empty_like(image) if out is None else out).copy_(result)
    luts = luts.float().contiguous()
    if out is not None:
        torch.ops.benchkit.apply_lut_into(image.detach(), luts.detach(), clamp, out)
        return out
    return torch.ops.benchkit.apply_lut(image, luts, clamp)


def _check(image: Tensor, luts: Tensor, out: Tensor | None) -> None:
    check_image(image)
    size = luts.shape[-1] if luts.ndim else 0
    if luts.shape[1:] != (3, size, size, size) or not 2 <= size <= MAX_LUT_SIZE:
        raise ValueError(
            f"lut must be (3, D, D, D) or (B, 3, D, D, D) with D from 2 to {MAX_LUT_SIZE}, not {tuple(luts.shape)}"
        )
    if len(luts) not in (1, len(image)):
        raise ValueError(f"{len(luts)} LUTs do not fit a batch of {len(image)}; pass one, or one per image")
    if not luts.is_floating_point() or luts.device != image.device:
        raise ValueError(f"lut must be floating point and on {image.device}, not {luts.dtype} on {luts.device}")
    if out is None:
        return
    if (out.shape, out.dtype, out.device) != (image.shape, image.dtype, image.device):
        raise ValueError(f"out must match the image: {tuple(image.shape)}, {image.dtype}, on {image.device}")
    if any(stride == 0 and length > 1 for stride, length in zip(out.stride(), out.shape, strict=True)):
        raise ValueError("out must not be an expanded tensor; pass torch.empty_like(image)")


def _forward(image: Tensor, luts: Tensor, clamp: bool) -> Tensor:
    out = kernels(image.device).new_output(image)
    kernels(image.device).lut_forward(image, luts, clamp, out)
    return out


def _forward_into(image: Tensor, luts: Tensor, clamp: bool, out: Tensor) -> None:
    shares_memory = image.untyped_storage().data_ptr() == out.untyped_storage().data_ptr()
    if shares_memory and not image.is_set_to(out):
        image = image.clone()
    kernels(image.device).lut_forward(image, luts, clamp, out)
    torch.autograd.graph.increment_version(out)


def _backward(image: Tensor, luts: Tensor, grad: Tensor, of_image: bool, of_luts: bool) -> tuple[Tensor, Tensor]:
    """The two gradients; one that is not wanted is empty."""
    grad_image = kernels(image.device).new_output(image) if of_image else None
    grad_luts = kernels(image.device).lut_backward(image, luts, grad, grad_image, of_luts)
    return image.new_empty(0) if grad_image is None else grad_image, luts.new_empty(
        0
    ) if grad_luts is None else grad_luts


def _fake_backward(image: Tensor, luts: Tensor, _: Tensor, of_image: bool, of_luts: bool) -> tuple[Tensor, Tensor]:
    return (
        torch.empty_like(image) if of_image else image.new_empty(0),
        torch.empty_like(luts) if of_luts else luts.new_empty(0),
    )


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, bool], output: Tensor) -> None:
    image, luts, ctx.clamp = inputs
    ctx.save_for_backward(image, luts)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
    of_image, of_luts, _ = ctx.needs_input_grad
    if ctx.clamp:
        unclamped = torch.ops.benchkit.apply_lut(*ctx.saved_tensors, False)
        grad = grad * ((unclamped > 0) & (unclamped < 1))
    grad_image, grad_luts = torch.ops.benchkit.apply_lut_backward(*ctx.saved_tensors, grad, of_image, of_luts)
    return grad_image if of_image else None, grad_luts if of_luts else None, None


register("apply_lut", _forward, fake=lambda image, luts, clamp: torch.empty_like(image))
register("apply_lut_into", _forward_into, fake=lambda *_: None, mutates=["out"])
register("apply_lut_backward", _backward, fake=_fake_backward)
torch.library.register_autograd("benchkit::apply_lut", _differentiate, setup_context=_save)
