"""The operators as CUDA launches: their grids, and their arguments as the structs in cuda/."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import torch
from torch import Tensor

from benchkit.ops.cuda.driver import Gpu
from benchkit.ops.kernels import Kernels
from benchkit.ops.pieces import Places

WARP, MAX_THREADS = 32, 256
QUAD = 4  # Pixels to a thread, where they are moved as whole words.

Words = tuple[int, ...]


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _image(image: Tensor | None) -> Words:
    return (0,) * 7 if image is None else (image.data_ptr(), *image.shape[2:], *image.stride())


def _curves(curves: Tensor | None) -> Words:
    return (0, 0) if curves is None else (curves.data_ptr(), (curves.shape[-1] - 16) // 6)


def _grids(cells: Tensor, places: Places) -> Words:
    return cells.data_ptr(), *cells.shape[1:5], *map(_address, places)


def _joined(image: Tensor, *others: Tensor | None) -> tuple[Tensor, list[Words]]:
    """Where rows follow each other in memory, one long row keeps every thread busy and every word aligned."""
    if all(each is None or each.stride(2) == each.shape[3] * each.stride(3) for each in (image, *others)):
        image, others = _as_row(image), tuple(None if each is None else _as_row(each) for each in others)
    return image, [_image(each) for each in others]


def _as_row(image: Tensor) -> Tensor:
    return image.view(len(image), 3, 1, -1)


def _shape(image: Tensor, per_thread: int) -> tuple[int, int]:
    """Blocks and their threads, laid along the rows as `place_in` expects."""
    batch, _, height, width = image.shape
    threads = min(MAX_THREADS, WARP * math.ceil(width / (WARP * per_thread)))
    return batch * height * math.ceil(width / (threads * per_thread)), threads


class Sums(NamedTuple):
    """Where a kernel adds up gradients. For deterministic algorithms, it does so in fixed point."""

    values: Tensor
    scale: Tensor | None

    @classmethod
    def zeros(cls, shape: torch.Size, grad: Tensor, factor: Tensor | None = None) -> Self:
        """No term exceeds the largest `grad` times the largest `factor`, or 1, and a pixel adds one at most."""
        if not torch.are_deterministic_algorithms_enabled():
            return cls(grad.new_zeros(shape, dtype=torch.float32), None)
        bound = grad.abs().amax().double().clamp(min=1e-100) * grad.numel()
        if factor is not None:
            bound = bound * factor.abs().amax().double().clamp(min=1)
        return cls(grad.new_zeros(shape, dtype=torch.int64), 2.0**62 / bound)

    def words(self) -> Words:
        return self.values.data_ptr(), _address(self.scale)

    def result(self) -> Tensor:
        return self.values if self.scale is None else (self.values.double() / self.scale).float()


class CudaKernels(Kernels):
    dtypes = (torch.float32, torch.float16, torch.uint8, torch.uint16)
    needs_check = True

    def __init__(self, gpu: Callable[[int], Gpu]) -> None:
        self.gpu = cache(gpu)

    def _launch(
        self, name: str, image: Tensor, shape: tuple[int, int], *arguments: Words | Tensor | int | None
    ) -> None:
        if any(isinstance(a, Tensor) and not (a.dtype == torch.float32 and a.is_contiguous()) for a in arguments):
            raise TypeError(f"{name} takes only contiguous float32 tensors beside its images")
        words = [a if isinstance(a, tuple) else (a,) if isinstance(a, int) else (_address(a),) for a in arguments]
        self.gpu(image.device.index or 0).launch(name, str(image.dtype).removeprefix("torch."), *shape, words)

    def _lattice(self, image: Tensor, luts: Tensor) -> tuple[Tensor, Words]:
        """The packed LUTs, which the caller keeps until it has launched, and their struct."""
        count, size = len(luts), luts.shape[-1]
        nodes = luts.new_empty(count * size**3, 4)
        lattice = nodes.data_ptr(), size, size**3 if count > 1 else 0
        self._launch("pack_lut", image, (math.ceil(len(nodes) / MAX_THREADS), MAX_THREADS), luts, count, lattice)
        return nodes, lattice

    def lut_forward(self, image: Tensor, luts: Tensor, clamp: bool, out: Tensor) -> None:
        _nodes, lattice = self._lattice(image, luts)
        pixels, [result] = _joined(image, out)
        self._launch("lut_forward", image, _shape(pixels, QUAD), _image(pixels), lattice, clamp, result)

    def lut_backward(
        self, image: Tensor, luts: Tensor, grad: Tensor, grad_image: Tensor | None, of_luts: bool
    ) -> Tensor | None:
        _nodes, lattice = self._lattice(image, luts)
        sums = Sums.zeros(luts.shape, grad) if of_luts else None
        pixels, grads = _joined(image, grad, grad_image)
        arguments = _image(pixels), lattice, *grads, sums.words() if sums else (0, 0)
        self._launch("lut_backward", image, _shape(pixels, 1), *arguments)
        return sums.result() if sums else None

    def guide_forward(self, image: Tensor, curves: Tensor, out: Tensor) -> None:
        pixels, _ = _joined(image)
        self._launch("guide_forward", image, _shape(pixels, QUAD), _image(pixels), _curves(curves), out)

    def guide_backward(self, image: Tensor, curves: Tensor, grad: Tensor, grad_image: Tensor | None) -> Tensor:
        pixels, [result] = _joined(image, grad_image)
        blocks, threads = shape = _shape(pixels, QUAD)
        sums = curves.new_empty(blocks * threads // WARP, len(curves))
        self._launch("guide_backward", image, shape, _image(pixels), _curves(curves), grad, result, sums)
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
        arguments = _image(image), _grids(cells, places), _curves(curves), guide, clamp, _image(out)
        self._launch("slice_forward", image, _shape(image, QUAD), *arguments)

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
        sums = Sums.zeros(cells.shape, grad, image)
        arguments = _image(image), _grids(cells, places), guide, _image(grad), _image(grad_image), sums.words()
        self._launch("slice_backward", image, _shape(image, 1), *arguments, grad_guide)
        return sums.result()

    def resample(self, image: Tensor, rows: Tensor, columns: Tensor, out: Tensor) -> None:
        self._launch("resample", image, _shape(out, 1), _image(image), rows, columns, _image(out))
