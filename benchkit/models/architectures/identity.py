"""The input unchanged."""

from torch import Tensor, nn


class Identity(nn.Module):
    def forward(self, image: Tensor) -> Tensor:
        return image
