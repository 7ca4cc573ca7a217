"""Models that decide an edit from a look at the whole photo, and then make it pixel by pixel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Generic, TypeVar

from torch import Tensor, nn

from benchkit.models.recompute import recomputed
from benchkit.ops import from_float, resize, to_float
from benchkit.ops.pieces import Places, in_pieces, places_of
from benchkit.ops.samples import check_image, saturate

Edit = TypeVar("Edit")
Penalties = dict[str, Tensor]


class Planned(nn.Module, ABC, Generic[Edit]):
    """Inference takes any sample type and returns the same, in memory that does not grow with the photo."""

    penalty_names: ClassVar[tuple[str, ...]] = ()
    cpu_pixels: ClassVar[int] = 1 << 17  # Edited at a time.
    # Whether a pixel's result depends on its colour alone. Then a sample of pixels can train the model,
    # and a LUT can hold its edit.
    is_global: bool = False
    side: int = 256  # Of the thumbnail.

    def thumbnail(self, image: Tensor) -> Tensor:
        """All of the image that `plan` needs."""
        return resize(image, (self.side, self.side)).nan_to_num(0, 1, 0)

    @abstractmethod
    def plan(self, thumbnail: Tensor) -> Edit:
        """What to do to each image of the batch."""

    @abstractmethod
    def edit(self, edit: Edit, pixels: Tensor, places: Places) -> Tensor:
        """The unclamped result for float (B, 3, h, w) pixels that lie at `places`."""

    def edit_whole(self, edit: Edit, image: Tensor) -> Tensor:
        """For inference: clamped, and in the image's own sample type."""
        return in_pieces(partial(self.edit, edit), image, places_of(image), True, self.cpu_pixels)

    def colour_map(self, image: Tensor) -> Callable[[Tensor], Tensor]:
        """For a global model: what it does to this image's colours, unclamped, as a function of any."""
        edit = self.plan(self.thumbnail(image))
        return lambda pixels: self.edit(edit, pixels, places_of(pixels))

    def penalties(self, edit: Edit, pixels: Tensor) -> Penalties:
        """The regularisers that `penalty_names` lists."""
        return {}

    def forward(self, image: Tensor) -> Tensor:
        check_image(image)

        def plain() -> Tensor:
            return self.edit(self.plan(self.thumbnail(image)), to_float(image), places_of(image))

        if self.training:
            return plain()
        return recomputed(
            lambda: self.edit_whole(self.plan(self.thumbnail(image)), image),
            lambda: from_float(saturate(plain()), image.dtype),
            [image, *self.parameters()],
        )
