"""The parameters of a curve guide."""

from typing import NamedTuple, Self

import torch
from torch import Tensor


class Curves(NamedTuple):
    matrix: Tensor  # (3, 3), [output, input]
    bias: Tensor  # (3,)
    projection: Tensor  # (3,)
    offset: Tensor  # (1,)
    shifts: Tensor  # (3, K)
    slopes: Tensor  # (3, K)

    @classmethod
    def identity(cls, knots: int) -> Self:
        """Curves whose guide is the mean of the channels."""
        shifts = (torch.arange(knots) / knots).repeat(3, 1)
        return cls(torch.eye(3), torch.zeros(3), torch.full((3,), 1 / 3), torch.zeros(1), shifts, (shifts == 0).float())

    def pack(self) -> Tensor:
        """All in one vector of 16 + 6K, as the kernels take them."""
        knots = self.shifts.shape[-1]
        if [part.shape for part in self] != [(3, 3), (3,), (3,), (1,), (3, knots), (3, knots)]:
            raise ValueError(f"curves must have the shapes of Curves.identity(K), not {[p.shape for p in self]}")
        return torch.cat([part.flatten() for part in self]).float()
