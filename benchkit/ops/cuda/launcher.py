"""What an operator needs to launch a kernel: its blocks, and its arguments as the structs in cuda/."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from benchkit.ops.cuda.driver import Gpu

Struct = tuple[float, ...]  # Its fields in order. Addresses are ints.

WARP, MAX_THREADS = 32, 256
QUAD = 4  # Pixels to a thread, where they are moved as whole words.


class Cuda:
    dtypes = (torch.float32, torch.float16, torch.uint8, torch.uint16)  # Of images.
    needs_check = True

    def __init__(self, gpu: Callable[[int], Gpu]) -> None:
        self.gpu = cache(gpu)

    def launch(
        self, name: str, image: Tensor, blocks: tuple[int, int], *arguments: Struct | Tensor | float | None
    ) -> None:
        """Run a kernel on the image's GPU, built for its sample type.

        An int or a bool arrives as `Index`, a float as `float`, a tensor as `float*`, and None as null.
        """
        structs = [each if isinstance(each, tuple) else _as_struct(each) for each in arguments]
        self.gpu(image.device.index or 0).launch(name, SAMPLES[image.dtype], *blocks, structs)


SAMPLES = {dtype: str(dtype).removeprefix("torch.") for dtype in Cuda.dtypes}  # As the sources name them.


def _as_struct(argument: Tensor | float | None) -> Struct:
    if not isinstance(argument, Tensor):
        return (0 if argument is None else argument,)
    if argument.dtype != torch.float32 or not argument.is_contiguous():
        raise TypeError("a kernel takes only contiguous float32 tensors beside its images")
    return (argument.data_ptr(),)


def as_image(image: Tensor) -> Struct:
    """As `Image` in cuda/pixels.cuh. An empty tensor has null `data`."""
    if not image.numel():
        return (0,) * 7
    _, _, height, width = image.shape  # Slicing a shape would take as long as all the rest.
    return image.data_ptr(), height, width, *image.stride()


def join_rows(*images: Tensor) -> Sequence[Tensor]:
    """Where rows follow each other in memory, one long row keeps every thread busy and every word aligned."""
    if any(each.numel() and each.stride(2) != each.shape[3] * each.stride(3) for each in images):
        return images
    return [each.view(each.shape[0], 3, 1, -1) if each.numel() else each for each in images]


def blocks_over(image: Tensor, per_thread: int) -> tuple[int, int]:
    """Blocks and their threads, laid along the rows as `place_in` expects."""
    batch, _, height, width = image.shape
    threads = min(MAX_THREADS, WARP * math.ceil(width / (WARP * per_thread)))
    return batch * height * math.ceil(width / (threads * per_thread)), threads


@contextmanager
def summing(total: Tensor, grad: Tensor, factor: Tensor | None = None) -> Iterator[Struct]:
    """`Sums` in cuda/sums.cuh, for a kernel to add up `total`. For deterministic algorithms, it is in fixed point.

    No term may exceed the largest `grad` times the largest `factor`, or 1, and a pixel adds one at most.
    """
    if not (total.numel() and torch.are_deterministic_algorithms_enabled()):
        yield total.zero_().data_ptr(), 0
        return
    bound = grad.abs().amax().double().clamp(min=1e-100) * grad.numel()
    if factor is not None:
        bound = bound * factor.abs().amax().double().clamp(min=1)
    fixed, scale = torch.zeros_like(total, dtype=torch.int64), 2.0**62 / bound
    yield fixed.data_ptr(), scale.data_ptr()
    total.copy_(fixed.double() / scale)
