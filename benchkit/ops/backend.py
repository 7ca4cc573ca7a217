"""Which implementation of the operators runs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

try:
    import benchkit.ops._cpu as _cpu

    _VARIANTS = {f"cpu-{name}": kernels for name, kernels in _cpu.variants().items()}
except ImportError as error:
    _VARIANTS = {}
    warnings.warn(
        f"benchkit's C++ kernels did not load ({error}), so slower plain PyTorch is used. "
        "Install a C++ compiler and reinstall benchkit.",
        stacklevel=1,
    )


def available_backends() -> list[str]:
    """What this machine can run, fastest first."""
    return [*_VARIANTS, "reference"]


_chosen = available_backends()[0]


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run the operators on one of `available_backends()`, in every thread, until the block ends."""
    global _chosen
    if name not in available_backends():
        raise ValueError(f"backend must be one of {', '.join(available_backends())}, not {name!r}")
    previous, _chosen = _chosen, name
    try:
        yield
    finally:
        _chosen = previous


def backend_name(device: torch.device) -> str:
    return _chosen if device.type == "cpu" else "reference"


def has_kernel(image: Tensor) -> bool:
    supported = image.dtype in (torch.float32, torch.uint8, torch.uint16)
    return supported and backend_name(image.device) != "reference" and image.numel() > 0


def cpu_kernels() -> Any:
    # A backward pass may outlive the `use_backend` block of its forward pass.
    return _VARIANTS.get(_chosen) or next(iter(_VARIANTS.values()))


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def new_output(like: Tensor) -> Tensor:
    """An uninitialised CPU tensor with the layout of `like`, on huge pages where the system has them."""
    output = torch.empty_like(like)
    _cpu.advise_huge_pages(output.data_ptr(), output.nbytes)
    return output


def register(name: str, cpu: Callable[..., Any], fake: Callable[..., Any], mutates: Sequence[str] = ()) -> None:
    """Define `torch.ops.benchkit.<name>`. Unlike `custom_op`, this spares a first call the compiler's import."""
    qualified = f"benchkit::{name}"
    torch.library.define(qualified, torch.library.infer_schema(cpu, mutates_args=mutates))
    torch.library.impl(qualified, "cpu", cpu)
    torch.library.register_fake(qualified, fake)
