"""Choosing where to compute."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from benchkit.errors import UsageError
from benchkit.ops.self_check import TWIN_DTYPES, find_fault, operators


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the best that works."""
    if name is not None:
        device = _open(name.lower(), "use --device cpu, or leave it out")
        if device.type == "mps" and (fault := fault_of(device)):
            warnings.warn(f"{device} may fail or be wrong, so consider --device cpu: {fault}", stacklevel=1)
        return device
    if torch.cuda.is_available():
        return _open("cuda", "use another --device, such as cpu")
    if torch.backends.mps.is_available():
        if not (fault := fault_of(apple := torch.device("mps", 0))):
            return apple
        warnings.warn(f"benchkit uses the CPU, as {apple} failed its check: {fault}", stacklevel=1)
    return torch.device("cpu")


def _open(name: str, remedy: str) -> torch.device:
    try:
        sample = torch.zeros(1, device=name).add(1)
        sample.item()  # A GPU that PyTorch has no code for may say so only when it is waited for.
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = why_no_gpu() if name.startswith("cuda") and not torch.cuda.is_available() else _first_sentence(error)
        raise UsageError(f"device {name!r} is not available ({cause}); {remedy}") from None
    return sample.device


def _first_sentence(error: Exception) -> str:
    return re.split(r"\. |\n", str(error))[0].rstrip(".")


@cache
def fault_of(device: torch.device) -> str | None:
    """For a device that runs the plain operators: the first that fails there, or differs from the CPU."""
    faults = ((name, find_fault(name, device, dtype, plain=True)) for name in operators() for dtype in TWIN_DTYPES)
    return next((f"{name}: {fault}" for name, fault in faults if fault), None)


def why_no_gpu() -> str:
    """For when `choose_device` settles for the CPU."""
    if torch.backends.mps.is_available():
        return "this Mac has no CUDA, and `benchkit doctor` checks its mps"
    if not torch.backends.cuda.is_built():
        return f"PyTorch {torch.__version__} was built without CUDA" + " and finds no mps" * (sys.platform == "darwin")
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides them all"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return f"PyTorch {torch.__version__} says: {_first_sentence(error)}"
    return "PyTorch counts none"


@contextmanager
def full_precision() -> Iterator[None]:
    """By default a GPU convolves in TF32, whose three digits would move scores and ruin the SSIM loss.

    PyTorch has an older switch and newer ones, and reading the older fails unless they agree. So all are set.
    """
    cudnn: Any = torch.backends.cudnn
    newer = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    try:
        older = cudnn.allow_tf32
    except RuntimeError:  # The caller uses the newer ones, so this is still at its default.
        older = True
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = older
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = newer
