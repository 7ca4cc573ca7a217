"""Inference that holds no memory for gradients, yet gives them if asked."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fast: Callable[[], Tensor], plain: Callable[[], Tensor], *inputs: Tensor) -> Tensor:
        ctx.plain = plain
        ctx.save_for_backward(*inputs)
        return fast()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        with torch.enable_grad():
            output = ctx.plain()
        found = torch.autograd.grad(
            output, ctx.saved_tensors, grad, create_graph=torch.is_grad_enabled(), allow_unused=True
        )
        return None, None, *found


def recomputed(fast: Callable[[], Tensor], plain: Callable[[], Tensor], inputs: Sequence[Tensor]) -> Tensor:
    """The result of `fast`. A backward pass, or an export, runs its twin `plain`, a function of the same `inputs`.

    So a caller who forgets `torch.no_grad()` does not pay for a graph of full-size images.
    """
    if torch.compiler.is_exporting():
        return plain()
    if not torch.is_grad_enabled():
        return fast()
    if any(tensor.grad_fn for tensor in inputs):  # It may stem from another of the inputs, which would count twice.
        return plain()
    wanted = dict.fromkeys(tensor for tensor in inputs if tensor.requires_grad)
    return _Recomputed.apply(fast, plain, *wanted)
