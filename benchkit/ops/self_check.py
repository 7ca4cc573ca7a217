"""Each kernel against its plain twin, on a small input."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from benchkit.ops import reference
from benchkit.ops.curves import Curves
from benchkit.ops.pieces import places_of
from benchkit.ops.samples import from_float, to_float

Random = Callable[..., Tensor]
Case = tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]  # Kernel, twin, inputs after the image.

HEIGHT = 5
# Rows of whole words in both layouts, and ragged ones, under a grid too wide for shared memory.
VARIANTS = ((torch.contiguous_format, 140, 6), (torch.channels_last, 140, 6), (torch.contiguous_format, 37, 70))
_TOLERANCES = {torch.float32: 1e-3, torch.uint16: 1e-3, torch.float16: 5e-3, torch.uint8: 1.01 / 255}
_defined = torch.ops.benchkit


def _curves(random: Random) -> Curves:
    return Curves(*(part + 0.1 * random(part.shape) for part in Curves.identity(4)))


def _lut(random: Random, width: int, nodes: int) -> Case:
    return partial(_defined.apply_lut, clamp=False), reference.apply_lut, [random(2, 3, 5, 5, 5)]


def _guide(random: Random, width: int, nodes: int) -> Case:
    def kernel(image: Tensor, *curves: Tensor) -> Tensor:
        return _defined.curve_guide(image, Curves(*curves).pack())

    return kernel, lambda image, *curves: reference.curve_guide(image, Curves(*curves)), [*_curves(random)]


def _slice(random: Random, width: int, nodes: int) -> Case:
    def twin(image: Tensor, grid: Tensor, guide: Tensor) -> Tensor:
        return from_float(reference.slice_apply(grid, guide, image, places_of(image)), image.dtype)

    inputs = [random(2, 12, 8, 3, nodes) / 3, random(2, 1, HEIGHT, width)]
    return lambda image, grid, guide: _defined.slice_apply(grid, guide, image), twin, inputs


def _chain(random: Random, width: int, nodes: int) -> Case:
    curves = _curves(random)

    @torch.no_grad()
    def kernel(image: Tensor, *grids: Tensor) -> Tensor:
        return _defined.slice_chain(
            image, [*grids], curves.pack().repeat(2, 1).to(image.device), *places_of(image), True
        )

    def twin(image: Tensor, *grids: Tensor) -> Tensor:
        result = reference.slice_chain(image, [(grid, curves) for grid in grids], places_of(image))
        return from_float(result.clamp(0, 1), image.dtype)

    return kernel, twin, [random(2, 12, 8, 3, nodes) / 3 for _ in range(2)]


def _resample(random: Random, width: int, nodes: int) -> Case:
    return (
        torch.no_grad()(_defined.resample.default),
        reference.resample,
        [(HEIGHT - 1) * random(7), (width - 1) * random(50)],
    )


OPERATORS = {
    "apply_lut": _lut,
    "curve_guide": _guide,
    "slice_apply": _slice,
    "slice_chain": _chain,
    "resample": _resample,
}


def find_fault(operator: str, device: torch.device, dtype: torch.dtype) -> str | None:
    """Why the kernel must not be used, if it must not. A new thread is free of the caller's autocast and modes."""
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(_compare, operator, device, dtype).exception()
    return None if error is None else " ".join(str(error).split()) or type(error).__name__


def _compare(operator: str, device: torch.device, dtype: torch.dtype) -> None:
    random = partial(torch.rand, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    for layout, width, nodes in VARIANTS:
        kernel, twin, others = OPERATORS[operator](random, width, nodes)
        image = from_float(random(2, 3, HEIGHT, width), dtype).contiguous(memory_format=layout)
        inputs = [tensor.requires_grad_(dtype.is_floating_point) for tensor in (image, *others)]
        actual, expected = [kernel(*(tensor.to(device) for tensor in inputs)).cpu()], [twin(*inputs)]
        if actual[0].requires_grad:
            upstream = random(actual[0].shape).to(actual[0].dtype)
            # The caller may be autograd's own thread for this device, which is waiting for this one.
            with torch.autograd.set_multithreading_enabled(False):
                for results in (actual, expected):
                    results += torch.autograd.grad(results[0], inputs, upstream)
        for found, wanted in zip(map(to_float, actual), map(to_float, expected), strict=True):
            gap = ((found - wanted).abs().max() / wanted.abs().max().clamp(min=1)).item()
            if not gap <= _TOLERANCES[dtype]:
                raise ArithmeticError(f"its {dtype} kernel differs from the plain twin by {gap:.2g}")
