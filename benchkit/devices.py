"""Choosing where to compute."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from benchkit.errors import UsageError


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the best available."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name.lower()).add(1).device
    except (RuntimeError, AssertionError, ImportError):
        raise UsageError(f"device {name!r} is not available; use --device cpu, or leave it out") from None


@contextmanager
def full_precision() -> Iterator[None]:
    """By default a GPU convolves in TF32, whose three digits would move scores and ruin the SSIM loss."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before
