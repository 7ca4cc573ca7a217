"""Which implementation of the operators runs."""

import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from benchkit.ops.cpu import Cpu, variants
from benchkit.ops.cuda.driver import Gpu
from benchkit.ops.cuda.launcher import Cuda
from benchkit.ops.self_check import find_fault

CPU = torch.device("cpu")
REFERENCE = "reference"

# Each kind of device's kernels by backend name, fastest first, and the reason where it has none.
_kernels: dict[str, Mapping[str, Cpu | Cuda]] = {}
_absent: dict[str, str] = {}
try:
    _kernels["cpu"] = variants()
except ImportError as error:
    _absent["cpu"] = f"the C++ kernels did not load ({error}); install a C++ compiler and reinstall benchkit"
    warnings.warn(f"benchkit uses slower plain PyTorch, as {_absent['cpu']}", stacklevel=1)
if torch.version.cuda:  # AMD's GPUs also go by "cuda".
    _kernels["cuda"] = {"cuda": Cuda(Gpu)}

_chosen: str | None = None
_faults: dict[tuple[str, torch.device, torch.dtype], str | None] = {}
_checking: dict[tuple[str, torch.device, torch.dtype], threading.Lock] = {}


def available_backends(device: torch.device = CPU) -> list[str]:
    """What a device can run, fastest first."""
    return [*_kernels.get(device.type, ()), REFERENCE]


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run the operators on one of `available_backends()`, in every thread, until the block ends."""
    global _chosen
    known = [*(each for names in _kernels.values() for each in names), REFERENCE]
    if name not in known:
        raise ValueError(f"backend must be one of {', '.join(known)}, not {name!r}")
    previous, _chosen = _chosen, name
    try:
        yield
    finally:
        _chosen = previous


def backend_name(device: torch.device) -> str:
    """For records. It names any operator whose kernel has failed its check."""
    names = available_backends(device)
    name = _chosen if _chosen in names else names[0]
    failed = sorted({operator for (operator, where, _), fault in [*_faults.items()] if where == device and fault})
    return f"{name}, {REFERENCE} for {', '.join(failed)}" if failed and name != REFERENCE else name


def why_no_kernels(device: torch.device) -> str | None:
    return (
        None if device.type in _kernels else _absent.get(device.type, "benchkit has no kernels for this kind of device")
    )


def kernels(device: torch.device) -> Cpu | Cuda:
    # A backward pass may outlive the `use_backend` block of its forward pass.
    choices = _kernels[device.type]
    return choices[_chosen] if _chosen and _chosen in choices else next(iter(choices.values()))


def cpu_kernels(image: Tensor) -> Cpu | None:
    """For short cuts that are no registered operators, so that only an eager CPU can take them."""
    if not image.is_cpu or torch.compiler.is_compiling() or _chosen == REFERENCE or "cpu" not in _kernels:
        return None
    chosen = kernels(image.device)
    return chosen if isinstance(chosen, Cpu) and image.dtype in chosen.dtypes and image.numel() else None


def has_kernel(operator: str, image: Tensor) -> bool:
    device = image.device
    if image.is_meta:  # Shapes alone need no kernel, so a count of multiply-adds is the same on every backend.
        return True
    if _chosen == REFERENCE or device.type not in _kernels or torch.compiler.is_exporting() or image.numel() == 0:
        return False
    chosen = kernels(device)
    if image.dtype not in chosen.dtypes or not chosen.needs_check:
        return image.dtype in chosen.dtypes
    return _passes(operator, device, image.dtype)


def _passes(operator: str, device: torch.device, dtype: torch.dtype) -> bool:
    key = operator, device, dtype
    if key not in _faults:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return False  # The check would wait for the GPU, which a capture forbids.
        with _checking.setdefault(key, threading.Lock()):
            if key not in _faults:
                _check(*key)
    return _faults[key] is None


def _check(operator: str, device: torch.device, dtype: torch.dtype) -> None:
    _faults[operator, device, dtype] = fault = find_fault(operator, device, dtype)
    if fault:
        warnings.warn(f"benchkit uses slower plain PyTorch for {operator} on {device}: {fault}", stacklevel=1)


# What torch.compiler.assume_constant_result does, without the second that importing the compiler takes.
vars(_passes)["_dynamo_marked_constant"] = True


def needs_gradient(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
