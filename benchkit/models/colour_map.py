"""Models that choose one colour mapping for a whole photo from its thumbnail."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

Penalties = dict[str, Tensor]


class ColourMap(nn.Module, ABC):
    """A pixel's result depends only on its colour and the thumbnail, so a sample of pixels can train it."""

    penalty_names: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def thumbnail(self, image: Tensor) -> Tensor:
        """(B, 3, H, W) -> the small float image that the network sees."""

    @abstractmethod
    def map_colours(self, pixels: Tensor, thumbnail: Tensor) -> tuple[Tensor, Penalties]:
        """For training: the unclamped result for any (B, 3, h, w) pixels, and the regularisers by name."""
