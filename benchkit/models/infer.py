"""The one way from a picture to a model's result: convert, plan, pad, tile, check, clamp and crop.

Whichever steps depend on colour alone are taken on an 8-bit photo's palette, and not on each of its pixels.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.errors import BenchkitError, TooLarge
from benchkit.imaging.encodings import convert, convert_pixels
from benchkit.imaging.input_kind import InputKind
from benchkit.models.ranges import SAMPLED_SIDE, check_range
from benchkit.ops import from_float, to_float
from benchkit.ops.cpu import on_one_thread
from benchkit.ops.palette import find_palette
from benchkit.ops.pieces import in_depth, in_pieces, places_of
from benchkit.ops.samples import saturate

if TYPE_CHECKING:
    from benchkit.models.contract import Model, Strengths


Function = TypeVar("Function", bound=Callable[..., Any])


class Result(NamedTuple):
    image: Tensor
    plan: Any


def at_its_precision(function: Function) -> Function:
    """For a function of a model and an image. After `model.half()` its layers run in 16 bits, and pixels stay in 32."""

    @wraps(function)
    def call(model: "Model[Any]", image: Tensor, *others: Any, **options: Any) -> Any:
        weight = next(model.parameters(), None)
        if weight is None or weight.dtype not in (torch.float16, torch.bfloat16) or weight.is_meta:
            return function(model, image, *others, **options)
        with torch.autocast(weight.device.type, weight.dtype):
            return function(model, image, *others, **options)

    return cast(Function, call)


@torch.no_grad()
@at_its_precision
def infer(
    model: "Model[Any]",
    image: Tensor,
    kind: InputKind | None = None,
    *,
    strengths: "Strengths | None" = None,
    plan: Any = None,
    clamp: bool = True,
    check: bool = True,
    dtype: torch.dtype | None = None,
) -> Result:
    """(B, 3, H, W) -> sRGB of that shape and sample type, or of 16 bits if integers had to be converted.

    Args:
        kind: what the image holds, if that may not be what the model expects.
        plan: one made for another image, in place of this one's own.
        check: refuse a result with NaN or in another range, which clamping would make plausible. It waits for a GPU.
        dtype: uint8 or uint16, for a result of that type whatever the image has. Not for export.
    """
    if torch.compiler.is_exporting():
        output, plan = model.plain(model_input(model, image, kind), strengths)
        return Result(saturate(output) if clamp else output, plan)
    check_size(model, image.shape[-2], image.shape[-1])
    converts = _converts(model, kind)
    palette = find_palette(image) if converts or (model.edits_by_colour() and not model.is_quick) else None
    pixels = model_input(model, palette.colours if palette else image, kind)
    if palette and not model.edits_by_colour():  # Then only the conversion goes by colour.
        pixels, palette = palette.paint(pixels), None
    if plan is None:
        plan = model.plan_for((palette.paint(pixels) if converts else image) if palette else pixels, strengths)
    if check:  # A fused edit hides NaN, but makes none from a sound plan.
        with on_one_thread():
            _check_finite([tensor.sum(dtype=torch.float32) for tensor in _tensors(plan)])
    fused = model.edit_fused(plan, pixels, clamp)
    output = _edit(model, plan, pixels, clamp, check) if fused is None else fused
    output = in_depth(output, dtype or output.dtype)
    return Result(palette.paint(output) if palette else output, plan)


def check_size(model: "Model[Any]", height: int, width: int, remedy: str = "reduce the picture") -> None:
    if model.most_pixels and height * width > model.most_pixels:
        raise TooLarge(
            f"{width}×{height} is more than the {model.most_pixels / 1e6:.3g} megapixels that this model takes; "
            f"{remedy}, or use a method that has no limit, such as lut3d"
        )


def _check_finite(sums: list[Tensor]) -> None:
    if sums and not torch.stack(sums).isfinite().all():
        raise BenchkitError(
            "the model's result holds NaN or infinity; check its weights, and what it does to this picture"
        )


def _edit(model: "Model[Any]", plan: Any, image: Tensor, clamp: bool, check: bool) -> Tensor:
    """In bands, if the model can be tiled."""
    whole = model.padded(image)
    (down, across), step = places_of(whole), max(1, min(whole.shape[2:]) // SAMPLED_SIDE)
    sums: list[Tensor] = []
    samples: list[Tensor] = []  # Of each band: (2, B, 3, h, w), after and before.

    def edit(pixels: Tensor, rows: slice) -> Tensor:
        pixels = pixels.nan_to_num(0, 1, 0) if image.is_floating_point() else pixels  # It would spread.
        before = pixels[..., ::step, ::step].clone() if check and not model.keeps_range else None
        edited = to_float(model.edit(plan, pixels, (down[rows], across)))
        if check:
            sums.append(edited.sum())
        if before is not None:
            samples.append(torch.stack([edited[..., ::step, ::step], before]))
        return edited

    if model.tile_margin is None:
        output = edit(to_float(whole), slice(None))
        output = output.clamp(0, 1) if clamp else output
    else:
        margin = max(model.tile_margin, model.least_size - 1)  # So that the last band is not too small.
        output = in_pieces(edit, whole, model.cpu_pixels, clamp, margin=margin, multiple=model.size_multiple)
    _check_finite(sums)
    if samples:
        after, before = torch.cat(samples, dim=-2)
        check_range(after, "the model's result", like=before)
    output = cropped(model, output, image)
    return output if output.dtype == image.dtype else from_float(output, image.dtype)


def model_input(model: "Model[Any]", image: Tensor, kind: InputKind | None) -> Tensor:
    """As the weights expect it."""
    if kind is None or model.input_kind is None or not _converts(model, kind):
        return image
    return (convert if torch.compiler.is_exporting() else convert_pixels)(image, kind, model.input_kind)


def _converts(model: "Model[Any]", kind: InputKind | None) -> bool:
    return kind is not None and model.input_kind not in (None, kind)


def padded(model: "Model[Any]", image: Tensor) -> Tensor:
    """Its last row and column repeated, up to a size that the model takes."""
    if model.size_multiple == model.least_size == 1:
        return image
    sides: list[Any] = [torch.sym_max(side, model.least_size) for side in image.shape[2:]]  # Export keeps them free.
    below, beside = (side + -side % model.size_multiple - own for side, own in zip(sides, image.shape[2:], strict=True))
    return F.pad(to_float(image), (0, beside, 0, below), mode="replicate")


def cropped(model: "Model[Any]", output: Tensor, image: Tensor) -> Tensor:
    """Without what `padded` added."""
    if model.size_multiple == model.least_size == 1:
        return output
    return output.narrow(2, 0, image.shape[2]).narrow(3, 0, image.shape[3])


def _tensors(plan: object) -> Iterator[Tensor]:
    if isinstance(plan, Tensor):
        yield plan
    elif isinstance(plan, tuple | list):
        for part in plan:
            yield from _tensors(part)
