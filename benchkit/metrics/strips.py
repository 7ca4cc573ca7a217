"""Per-pixel measures taken a strip at a time, so that temporaries stay small at any image size."""

from collections.abc import Callable

from torch import Tensor

CPU_PIXELS, GPU_PIXELS = 1 << 16, 1 << 22


def mean_over_strips(
    measure: Callable[[Tensor, Tensor], Tensor], output: Tensor, target: Tensor, overlap: int = 0
) -> float:
    """The mean of `measure` over two (C, H, W) images. It may drop `overlap` rows, as a window does."""
    _, height, width = target.shape
    rows = max((CPU_PIXELS if target.is_cpu else GPU_PIXELS) // width, 4 * overlap, 1)
    total, count = 0.0, 0
    for top in range(0, height - overlap, rows):
        values = measure(output[:, top : top + rows + overlap], target[:, top : top + rows + overlap])
        total, count = total + values.sum().item(), count + values.numel()
    return total / count
