"""Each kernel against its plain twin, on a small input."""

import pkgutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

import torch
from torch import Tensor

from benchkit.ops.samples import from_float, to_float

Random = Callable[..., Tensor]  # Like `torch.rand`.
Comparison = tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]  # Kernel, twin, inputs after the image.

# Rows of whole words in both layouts, and ragged ones.
_IMAGES = ((torch.contiguous_format, 140), (torch.channels_last, 140), (torch.contiguous_format, 37))
_TOLERANCES = {torch.float32: 1e-3, torch.uint16: 1e-3, torch.float16: 5e-3, torch.uint8: 1.01 / 255}
TWIN_DTYPES = (torch.float32, torch.uint8, torch.uint16)  # What the commands put on a device.
_comparisons: dict[str, Callable[[Tensor, Random], Comparison]] = {}


def register_check(operator: str, comparison: Callable[[Tensor, Random], Comparison]) -> None:
    """`comparison(image, random)` says what to compare on a small image. Gradients are compared too."""
    _comparisons[operator] = comparison


def operators() -> list[str]:
    """Every operator in this package, whether or not anything has imported it yet."""
    for module in pkgutil.iter_modules(import_module("benchkit.ops").__path__):
        if not module.name.startswith("_"):
            import_module(f"benchkit.ops.{module.name}")
    return list(_comparisons)


def find_fault(operator: str, device: torch.device, dtype: torch.dtype, plain: bool = False) -> str | None:
    """Why the kernel, or if `plain` its twin, must not be used on the device. The twin on the CPU is the judge."""
    with ThreadPoolExecutor(1) as thread:  # A new one is free of the caller's autocast and modes.
        error = thread.submit(_compare, operator, device, dtype, plain).exception()
    return None if error is None else " ".join(str(error).split()) or type(error).__name__


def _compare(operator: str, device: torch.device, dtype: torch.dtype, plain: bool) -> None:
    random = partial(torch.rand, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    for layout, width in _IMAGES:
        image = from_float(random(2, 3, 5, width), dtype).contiguous(memory_format=layout)
        kernel, twin, others = _comparisons[operator](image, random)
        inputs = [tensor.requires_grad_(dtype.is_floating_point) for tensor in (image, *others)]
        tried = twin if plain else kernel
        actual, expected = [tried(*(tensor.to(device) for tensor in inputs)).cpu()], [twin(*inputs)]
        if actual[0].requires_grad:
            upstream = random(actual[0].shape).to(actual[0].dtype)
            # The caller may be autograd's own thread for this device, which is waiting for this one.
            with torch.autograd.set_multithreading_enabled(False):
                for results in (actual, expected):
                    results += torch.autograd.grad(results[0], inputs, upstream, materialize_grads=plain)
        for found, wanted in zip(map(to_float, actual), map(to_float, expected), strict=True):
            gap = ((found - wanted).abs().max() / wanted.abs().max().clamp(min=1)).item()
            if not gap <= _TOLERANCES[dtype]:
                what = "result differs from the CPU's" if plain else "kernel differs from the plain twin"
                raise ArithmeticError(f"its {dtype} {what} by {gap:.2g}")
