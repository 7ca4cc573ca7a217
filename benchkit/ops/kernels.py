"""What a backend's kernels do. Images have any strides; every other tensor is contiguous float32."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from benchkit.ops.pieces import Places


class Kernels(ABC):
    dtypes: ClassVar[tuple[torch.dtype, ...]]  # Of images.
    needs_check: ClassVar[bool]  # Whether to compare each with its twin before its first use.

    def new_output(self, like: Tensor) -> Tensor:
        return torch.empty_like(like)

    @abstractmethod
    def lut_forward(self, image: Tensor, luts: Tensor, clamp: bool, out: Tensor) -> None: ...

    @abstractmethod
    def lut_backward(
        self, image: Tensor, luts: Tensor, grad: Tensor, grad_image: Tensor | None, of_luts: bool
    ) -> Tensor | None:
        """Returns the gradient of `luts`."""

    @abstractmethod
    def guide_forward(self, image: Tensor, curves: Tensor, out: Tensor) -> None: ...

    @abstractmethod
    def guide_backward(self, image: Tensor, curves: Tensor, grad: Tensor, grad_image: Tensor | None) -> Tensor:
        """Returns the gradient of `curves`."""

    @abstractmethod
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
        """`cells` is (B, stages, Gy, Gx, Gz, 12). Either each stage has `curves`, or the only one has a `guide`."""

    @abstractmethod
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
        """Returns the gradient of `cells`."""

    @abstractmethod
    def resample(self, image: Tensor, rows: Tensor, columns: Tensor, out: Tensor) -> None: ...
