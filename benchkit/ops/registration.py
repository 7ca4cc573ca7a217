"""Making an operator known to PyTorch, for autograd, `torch.compile` and counting multiply-adds."""

from collections.abc import Callable, Sequence
from itertools import compress, zip_longest
from typing import Any

import torch
from torch import Tensor

from benchkit.ops.backend import kernels
from benchkit.ops.cuda.launcher import Cuda

_costs: dict[str, Callable[..., int]] = {}


def register(
    name: str,
    outputs: Callable[..., Tensor | tuple[Tensor, ...] | None],
    on_cpu: Callable[..., None],
    on_cuda: Callable[..., None],
    mutates: Sequence[str] = (),
) -> None:
    """Define `torch.ops.benchkit.<name>`. Unlike `custom_op`, this spares a first call the compiler's import.

    `outputs(image, ...)` allocates the results, and its annotations are the operator's signature.
    `on_cpu(cpu, image, ..., *results)` or `on_cuda(cuda, image, ..., *results)` then fills them.
    """

    def run(image: Tensor, *others: Any) -> Any:
        made, chosen = outputs(image, *others), kernels(image.device)
        results = (made,) if isinstance(made, Tensor) else made or ()
        if isinstance(chosen, Cuda):
            on_cuda(chosen, image, *others, *results)
        else:
            for result in results:
                chosen.advise_huge_pages(result.data_ptr(), result.nbytes)
            on_cpu(chosen, image, *others, *results)
        return made

    qualified = f"benchkit::{name}"
    torch.library.define(qualified, torch.library.infer_schema(outputs, mutates_args=mutates))
    torch.library.impl(qualified, ("cpu", "cuda"), run)
    torch.library.register_fake(qualified, outputs)


def register_gradients(
    name: str, gradients: Callable[..., Sequence[Tensor]], twin: Callable[..., Tensor] | None = None
) -> None:
    """`gradients(grad, wanted, *inputs)` gives one for each tensor among the inputs, where tensors come first.

    `wanted` says which of the inputs need theirs. The others may be empty, and are dropped.
    It must call `torch.ops.benchkit`: a public function would start the first-use check from within that check.
    `twin(*inputs)` stands in under `create_graph`. A gradient with a kernel of its own needs one, to be differentiated.
    """

    def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        tensors = [each for each in inputs if isinstance(each, Tensor)]
        ctx.save_for_backward(*tensors)
        ctx.settings = inputs[len(tensors) :]

    def differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted = ctx.needs_input_grad
        if twin and torch.is_grad_enabled():
            # Aliases, or an input that was computed from another would count twice.
            tensors = [each.view_as(each) for each in ctx.saved_tensors]
            exact = iter(
                torch.autograd.grad(
                    twin(*tensors, *ctx.settings), [*compress(tensors, wanted)], grad, create_graph=True
                )
            )
            return tuple([next(exact) if is_wanted else None for is_wanted in wanted])
        found = gradients(grad, wanted, *ctx.saved_tensors, *ctx.settings)
        return tuple([each if is_wanted else None for each, is_wanted in zip_longest(found, wanted)])

    torch.library.register_autograd(f"benchkit::{name}", differentiate, setup_context=save)


def register_cost(name: str, multiply_adds: Callable[..., int]) -> None:
    """`multiply_adds(*inputs)` gets the operator's arguments, with each tensor's shape in its place.

    An interpolation costs one for each value that it mixes. Working out its weights is free, as an activation is.
    """
    _costs[name] = multiply_adds


def flop_formulas() -> dict[Any, Callable[..., int]]:
    """The `custom_mapping` with which PyTorch's `FlopCounterMode` sees our operators. A multiply-add is two FLOPs."""

    def flops(cost: Callable[..., int]) -> Callable[..., int]:
        return lambda *inputs, out_shape: 2 * cost(*inputs)

    return {getattr(torch.ops.benchkit, name): flops(cost) for name, cost in _costs.items()}


def gradient_like(tensor: Tensor, wanted: bool) -> Tensor:
    """An output for a backward kernel. One that is not wanted is empty, which the kernel sees as null."""
    return torch.empty_like(tensor) if wanted else tensor.new_empty(0)
