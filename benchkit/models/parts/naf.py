"""Layers of NAFNet (Chen, Chu, Zhang and Sun, 2022). They are quickest on maps in `torch.channels_last`."""

from torch import Tensor, nn


class ChannelNorm(nn.LayerNorm):
    """A layer norm over the channels of each pixel of (B, C, H, W)."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def gate(maps: Tensor) -> Tensor:
    """(B, 2C, H, W) -> (B, C, H, W): the first half of the channels times the second."""
    first, second = maps.chunk(2, dim=1)
    return first * second
