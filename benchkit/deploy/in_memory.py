"""`benchkit.enhance`: what the command does, for pictures as Python holds them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from benchkit.deploy.enhancer import Enhancer, enhance_pixels, load_enhancer
from benchkit.devices import choose_device, full_precision
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.arrays import as_batch, check_white, from_numpy
from benchkit.imaging.files import to_vips
from benchkit.imaging.input_kind import MAX_STOPS, Encoding, InputKind
from benchkit.imaging.opened import readable
from benchkit.imaging.photos import Photo, as_photo, decode_photo, in_8_bits, to_grey, with_alpha_of
from benchkit.imaging.readers.pillow import open_pillow
from benchkit.ops import to_float
from benchkit.ops.pieces import in_depth

Picture: TypeAlias = Image.Image | np.ndarray[Any, Any] | Tensor | str | os.PathLike[str]
Edit: TypeAlias = Callable[[Tensor, Encoding, torch.dtype], Tensor]  # (B, 3, H, W) -> sRGB of that sample type.

MAX_STRENGTH = 2


@dataclass(frozen=True, repr=False)
class Loaded:
    """Call it as `benchkit.enhance`, with a picture and the options of the edit."""

    enhancer: Enhancer
    device: torch.device

    @property
    def terms(self) -> str | None:
        """Of the weights and of their training data."""
        return self.enhancer.terms

    def __call__(
        self,
        picture: Picture,
        *,
        strength: float = 1,
        adjust: Mapping[str, float] | None = None,
        input_exposure: float = 0,
    ) -> Any:
        _check_within("strength", strength, 0, MAX_STRENGTH)
        _check_within("input_exposure", input_exposure, -MAX_STOPS, MAX_STOPS)
        if not isinstance(adjust, Mapping | None) or any(isinstance(each, str) for each in (adjust or {}).values()):
            raise UsageError(f"adjust is {adjust!r}; write it like {{'exposure': 0.2}}")

        def edit(pixels: Tensor, encoding: Encoding, dtype: torch.dtype) -> Tensor:
            model, kind = self.enhancer.model, InputKind(encoding=encoding, exposure=input_exposure)
            with full_precision():
                output, _ = enhance_pixels(model, pixels.to(self.device), kind, strength, adjust or {}, dtype)
            return output.to(pixels.device)

        if isinstance(picture, Tensor):
            return _edit_tensor(picture.detach(), edit)
        if isinstance(picture, np.ndarray):
            return _edit_tensor(from_numpy(picture), edit).numpy()
        return _edit_photo(_as_photo(picture), edit)


def _check_within(name: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise UsageError(f"{name} is {value!r}; give a number from {low} to {high}")


def _as_photo(picture: object) -> Photo:
    if isinstance(picture, str | os.PathLike):
        if not (path := Path(picture)).is_file():
            raise BenchkitError(f"{path} is not a file; pass one photo, or use `benchkit enhance` for a folder")
        return decode_photo(path.read_bytes(), path, strip=True)
    if not isinstance(picture, Image.Image):
        raise BenchkitError(f"the picture is a {type(picture).__name__}; pass a PIL image, array, tensor or path")
    if not picture.width * picture.height:
        raise BenchkitError(f"the picture is {picture.width}×{picture.height}; pass one that has pixels")
    with readable(source := Path(os.fsdecode(getattr(picture, "filename", "")) or "the picture")):
        return as_photo(open_pillow(picture, source), source, strip=True)


def _edit_photo(photo: Photo, edit: Edit) -> Image.Image:
    image = to_vips(edit(photo.pixels[None], photo.encoding, photo.dtype)[0])
    image = with_alpha_of(photo, to_grey(image) if photo.is_grey else image)
    image = image if image.bands == 1 else in_8_bits(image)  # Pillow has 16 bits only for grey.
    shape = (image.height, image.width, image.bands)[: 2 + (image.bands > 1)]
    return Image.fromarray(image.numpy().reshape(shape))


def _edit_tensor(picture: Tensor, edit: Edit) -> Tensor:
    batch = as_batch(picture)
    check_white(picture)
    count = 1 if batch.shape[1] < 3 else 3  # Of its colour channels. Alpha follows them.
    colours = batch[:, :count].expand(-1, 3, -1, -1)
    edited = edit(colours.float() if picture.is_floating_point() else colours, "srgb", picture.dtype)
    if count == 1:
        edited = _grey(edited)
    result = torch.empty_like(picture)
    as_batch(result)[:, :count], as_batch(result)[:, count:] = edited, batch[:, count:]
    return result


def _grey(images: Tensor) -> Tensor:
    """(B, 3, H, W) -> (B, 1, H, W), as for a file."""
    codes = in_depth(images.float(), torch.uint16) if images.is_floating_point() else images
    greys = torch.from_numpy(np.stack([to_grey(to_vips(each)).numpy().reshape(1, *each.shape[1:]) for each in codes]))
    return to_float(greys) if images.is_floating_point() else greys


def enhancer(
    method: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    *,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Loaded:
    """Load a model once, to enhance many pictures. The arguments are those of `enhance`."""
    if not isinstance(method, str | None):
        raise UsageError(
            f"method is a {type(method).__name__}; name it, as in 'lut3d' or 'mine:Net', and give any file as weights="
        )
    chosen = choose_device(str(device or os.environ.get("BENCHKIT_DEVICE", "")) or None)
    return Loaded(load_enhancer(method, None if weights is None else os.fspath(weights), settings, chosen), chosen)


def enhance(
    picture: Picture,
    method: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    *,
    strength: float = 1,
    adjust: Mapping[str, float] | None = None,
    input_exposure: float = 0,
    device: str | torch.device | None = None,
    **settings: Any,
) -> Any:
    """The picture as `benchkit enhance` would write it: in sRGB, and of the same kind. A path gives a PIL image.

    Args:
        picture: a path, a PIL image, or an sRGB array or tensor of uint8, uint16 or floats in [0, 1], with its
            channels first or last. An array or tensor may be a batch.
        method: a name from `benchkit list methods`, or `module:factory`.
        weights: a released name, a run folder or a file.
        strength: 0 is the original, 1 the whole edit, and 2 the most.
        adjust: strengths from −1 to 1 for a sequential method's operators, such as `{"exposure": 0.2}`.
        input_exposure: how many stops the picture is from a normal exposure.
        device: where to compute. A tensor's result returns to its own.
        settings: the model's own, such as `luts=5`.

    Each call loads the model. `benchkit.enhancer` does that once.
    """
    loaded = enhancer(method, weights, device=device, **settings)
    return loaded(picture, strength=strength, adjust=adjust, input_exposure=input_exposure)
