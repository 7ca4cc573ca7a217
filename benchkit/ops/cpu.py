"""The operators as calls to the C++ module, on as many threads as PyTorch has."""

from typing import Any

import torch
from torch import Tensor

import benchkit.ops._cpu as _cpu
from benchkit.ops.kernels import Kernels
from benchkit.ops.pieces import Places


def variants() -> dict[str, Kernels]:
    """Those that this processor can run, fastest first."""
    return {f"cpu-{name}": CpuKernels(native) for name, native in _cpu.variants().items()}


class CpuKernels(Kernels):
    """Gradients are summed in parts of a fixed length, which keeps them the same on any number of threads."""

    dtypes = (torch.float32, torch.uint8, torch.uint16)
    needs_check = False

    def __init__(self, native: Any) -> None:
        self.native = native

    def _call(self, name: str, *arguments: object) -> None:
        plain = (each.detach() if isinstance(each, Tensor) else each for each in arguments)
        getattr(self.native, name)(*plain, torch.get_num_threads())

    def new_output(self, like: Tensor) -> Tensor:
        output = torch.empty_like(like)
        _cpu.advise_huge_pages(output.data_ptr(), output.nbytes)
        return output

    def lut_forward(self, image: Tensor, luts: Tensor, clamp: bool, out: Tensor) -> None:
        self._call("lut_forward", image, luts, clamp, out)

    def lut_backward(
        self, image: Tensor, luts: Tensor, grad: Tensor, grad_image: Tensor | None, of_luts: bool
    ) -> Tensor | None:
        parts = 1 + image[:, 0].numel() // len(luts) // max(2 * luts[0, 0].numel(), 1 << 15)
        sums = luts.new_empty(len(luts), parts, *luts.shape[1:]) if of_luts else None
        self._call("lut_backward", image, luts, grad, grad_image, sums, parts)
        return None if sums is None else sums.sum(1) if parts > 1 else sums[:, 0]

    def guide_forward(self, image: Tensor, curves: Tensor, out: Tensor) -> None:
        self._call("guide_forward", image, curves, out)

    def guide_backward(self, image: Tensor, curves: Tensor, grad: Tensor, grad_image: Tensor | None) -> Tensor:
        sums = curves.new_empty(1 + grad.numel() // (1 << 14), len(curves))
        self._call("guide_backward", image, curves, grad, grad_image, sums)
        return sums.sum(0)

    def slice_forward(
        self,
        image: Tensor,
        cells: Tensor,
        places: Places,
        curves: Tensor | None,
        guide: Tensor | None,
        clamp: bool,
        out: Tensor,
    ) -> None:
        self._call("slice_forward", image, cells, *places, curves, guide, clamp, out)

    def slice_backward(
        self,
        image: Tensor,
        cells: Tensor,
        places: Places,
        guide: Tensor,
        grad: Tensor,
        grad_image: Tensor | None,
        grad_guide: Tensor,
    ) -> Tensor:
        sums = torch.zeros_like(cells)
        self._call("slice_backward", image, cells, *places, guide, grad, grad_image, sums, grad_guide)
        return sums

    def resample(self, image: Tensor, rows: Tensor, columns: Tensor, out: Tensor) -> None:
        self._call("resample", image, rows, columns, out)
