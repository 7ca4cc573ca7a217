"""Calling the C++ kernels in csrc/, on as many threads as PyTorch has."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass
class Cpu:
    """One instruction set's kernels."""

    kernels: dict[str, Callable[..., None]]
    advise_huge_pages: Callable[[int, int], None]

    dtypes = (torch.float32, torch.uint8, torch.uint16)  # Of images.
    needs_check = False  # Whether to compare a kernel with its twin before its first use.

    def launch(self, name: str, *arguments: Tensor | float | None) -> None:
        """An empty tensor, like None, arrives with null `data`."""
        self.kernels[name](torch.get_num_threads(), *map(_lend, arguments))


def _lend(argument: Tensor | float | None) -> object:
    if not isinstance(argument, Tensor):
        return argument
    # A capsule is much quicker to make than to ask for through `__dlpack__`.
    return torch.to_dlpack(argument) if argument.numel() else None  # type: ignore[attr-defined]


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For many small operations. Each would wait for a second thread, for milliseconds if its core is busy.

    `torch.set_num_threads` would reach other threads too, and drop oneDNN's plans.
    """
    native, before = sys.modules.get("benchkit.ops._cpu"), torch.get_num_threads()
    limit = native.set_own_threads if native else lambda _: None
    limit(1)
    try:
        yield
    finally:
        limit(before)


def variants() -> dict[str, Cpu]:
    """Those that this processor can run, fastest first."""
    import benchkit.ops._cpu as native

    return {f"cpu-{name}": Cpu(kernels, native.advise_huge_pages) for name, kernels in native.variants().items()}
