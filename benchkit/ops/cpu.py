"""Calling the C++ kernels in csrc/, on as many threads as PyTorch has."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack


@dataclass
class Cpu:
    """One instruction set's kernels."""

    kernels: dict[str, Callable[..., None]]
    advise_huge_pages: Callable[[int, int], None]

    dtypes = (torch.float32, torch.uint8, torch.uint16)  # Of images.
    needs_check = False  # Whether to compare a kernel with its twin before its first use.

    def launch(self, name: str, *arguments: Tensor | float | None) -> None:
        """An empty tensor, like None, arrives with null `data`."""
        plain = [
            (to_dlpack(each) if each.numel() else None) if isinstance(each, Tensor) else each for each in arguments
        ]
        self.kernels[name](torch.get_num_threads(), *plain)


def variants() -> dict[str, Cpu]:
    """Those that this processor can run, fastest first."""
    import benchkit.ops._cpu as native

    return {f"cpu-{name}": Cpu(kernels, native.advise_huge_pages) for name, kernels in native.variants().items()}
