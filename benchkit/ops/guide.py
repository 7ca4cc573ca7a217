"""The curve guide, which gives each pixel its depth in a bilateral grid."""

from typing import Any

import torch
from torch import Tensor

from benchkit.ops import reference
from benchkit.ops.backend import has_kernel, kernels, register
from benchkit.ops.curves import Curves
from benchkit.ops.samples import check_image


def curve_guide(image: Tensor, curves: Curves) -> Tensor:
    """(B, 3, H, W) -> float (B, 1, H, W) in [0, 1].

    Each pixel goes through a colour matrix, a piecewise-linear curve for each channel, and a projection.
    """
    check_image(image)
    packed = curves.pack()
    if packed.device != image.device:
        raise ValueError(f"curves must be on {image.device}, not {packed.device}")
    if not has_kernel("curve_guide", image):
        return reference.curve_guide(image, curves)
    return torch.ops.benchkit.curve_guide(image, packed)


def _new_guide(image: Tensor, curves: Tensor) -> Tensor:
    return curves.new_empty(image.shape[0], 1, *image.shape[2:])


def _forward(image: Tensor, curves: Tensor) -> Tensor:
    guide = _new_guide(image, curves)
    kernels(image.device).guide_forward(image, curves, guide)
    return guide


def _backward(image: Tensor, curves: Tensor, grad: Tensor, of_image: bool) -> tuple[Tensor, Tensor]:
    grad_image = kernels(image.device).new_output(image) if of_image else None
    grad_curves = kernels(image.device).guide_backward(image, curves, grad.contiguous(), grad_image)
    return image.new_empty(0) if grad_image is None else grad_image, grad_curves


def _fake_backward(image: Tensor, curves: Tensor, _: Tensor, of_image: bool) -> tuple[Tensor, Tensor]:
    return torch.empty_like(image) if of_image else image.new_empty(0), torch.empty_like(curves)


def _save(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
    of_image = ctx.needs_input_grad[0]
    grad_image, grad_curves = torch.ops.benchkit.curve_guide_backward(*ctx.saved_tensors, grad, of_image)
    return grad_image if of_image else None, grad_curves


register("curve_guide", _forward, fake=_new_guide)
register("curve_guide_backward", _backward, fake=_fake_backward)
torch.library.register_autograd("benchkit::curve_guide", _differentiate, setup_context=_save)
