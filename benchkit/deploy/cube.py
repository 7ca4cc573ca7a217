"""The look of a global method, as a .cube from sRGB to sRGB: that of one photo, of several on average, or of all."""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import skimage.data
import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.deploy.enhancer import SRGB, Enhancer
from benchkit.errors import BenchkitError, UsageError
from benchkit.imaging.encodings import convert
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.matrices import import_colour
from benchkit.imaging.photos import Photo, read_photo
from benchkit.models.contract import Model
from benchkit.models.infer import infer, model_input
from benchkit.ops import apply_lut, from_float, identity_lut, to_float
from benchkit.ops.lut import INTERPOLATIONS
from benchkit.ops.pieces import bands
from benchkit.progress import track

SIZES = (33, 65, 97, 129)  # Resolve reads no more.
COMMON_SIZE = 65
PIECE, ROW = 1 << 16, 1 << 10
SAMPLED_COLOURS, SAMPLED_PIXELS = 1 << 17, 1 << 14  # Where there is not one photo to check on, and of each of several.
NUDGES = 8
_PLACES = torch.tensor([1, 1 << 8, 1 << 16])[:, None]  # Of red, green and blue in a colour's number.

Look = Callable[[Tensor], Tensor]  # sRGB colours (1, 3, h, w) -> their edit, not clamped.


class Distance(NamedTuple):
    """From a photo's own edit to the LUT's, in 8-bit levels, on a grid of its pixels."""

    mean: float
    largest: float


class Cube(NamedTuple):
    lut: Tensor  # (3, D, D, D). Not clamped: that would put a corner inside the cells where colours clip.
    error: float  # The largest on the colours checked, in 8-bit levels, under either interpolation.
    coarser: dict[int, float]  # That error at each smaller size.
    distances: dict[Path, Distance]


def _in_srgb(pixels: Tensor, photo: Photo) -> Tensor:
    return from_float(convert(to_float(pixels), InputKind(encoding=photo.encoding), SRGB), torch.uint8)


def _colours(seen: Tensor, is_sampled: bool) -> Tensor:
    """Those whose numbers were `seen`, as a (1, 3, n, ROW) picture whose last row is filled up with repeats."""
    found = seen.nonzero().T
    if is_sampled and found.shape[1] > SAMPLED_COLOURS:
        found = found[:, torch.randint(found.shape[1], (SAMPLED_COLOURS,), generator=torch.Generator().manual_seed(0))]
    return (F.pad(found, (0, -found.shape[1] % ROW), value=int(found[0, 0])) // _PLACES % 256 / 255).view(1, 3, -1, ROW)


def _look_for(model: Model[Any], pixels: Tensor, kind: InputKind) -> Look:
    plan = model.for_colours(model.plan_for(model_input(model, pixels[None], kind)))
    return lambda colours: infer(model, colours, InputKind(exposure=kind.exposure), plan=plan, clamp=False).image


def _lattice(look: Look, size: int) -> Tensor:
    return look(identity_lut(size).flatten(2)[None]).reshape(3, size, size, size)


def _only_look(enhancer: Enhancer, exposure: float) -> Look:
    """Nothing declares that a model ignores the photo, so it is shown some that are far apart."""
    photo = to_float(torch.tensor(skimage.data.astronaut()).permute(2, 0, 1))
    trials = photo, photo / 4, 1 - photo.flip(0, 1) / 2
    looks = [_look_for(enhancer.model, each, InputKind(exposure=exposure)) for each in trials]
    first, *others = (_lattice(look, SIZES[0]) for look in looks)
    is_alike = all(torch.allclose(first, each, rtol=0, atol=1e-6) for each in others)
    if not (is_alike and enhancer.model.edits_by_colour()):  # A user's module may look at the photo without a plan.
        raise UsageError(
            f"{enhancer.method} gives each photo an edit of its own; "
            "name a photo with --image, or a folder of them to average over"
        )
    return looks[0]


@torch.no_grad()
def bake(enhancer: Enhancer, paths: Sequence[Path], exposure: float, tolerance: float) -> Cube:
    """The coarsest lattice that is within `tolerance` levels of the mean of the photos' edits, on their colours."""
    model = enhancer.model
    if not model.is_global:
        raise BenchkitError(
            f"{enhancer.method} is not a global method{' with these settings' * bool(enhancer.settings)}: "
            "a LUT cannot hold edits that differ in different places; "
            f"use {'' if model.why_no_onnx else '`export onnx`, or '}a global method such as lut3d"
        )
    looks, samples = [] if paths else [_only_look(enhancer, exposure)], []
    seen = torch.full((1 << 24,), not paths)
    for photo in track(map(read_photo, paths), "Reading", len(paths)):
        looks.append(_look_for(model, photo.pixels, InputKind(encoding=photo.encoding, exposure=exposure)))
        for rows, _ in bands(photo.pixels, PIECE):
            seen[(_in_srgb(photo.pixels[:, rows], photo).flatten(1) * _PLACES).sum(0)] = True
        step = max(1, math.isqrt(photo.pixels[0].numel() // SAMPLED_PIXELS))
        samples.append(_in_srgb(photo.pixels[None, :, ::step, ::step], photo))

    def mean_look(colours: Tensor) -> Tensor:
        return sum((look(colours) for look in looks), torch.zeros(())) / len(looks)

    colours = _colours(seen, is_sampled=len(paths) != 1)
    wanted = mean_look(colours).clamp(0, 1)
    errors: dict[int, float] = {}
    for size in SIZES:
        lut = _lattice(mean_look, size)
        if size == SIZES[-1] and _error(lut, colours, wanted) >= tolerance:
            lut = min(lut, _nudged(lut, colours, wanted, tolerance), key=lambda each: _error(each, colours, wanted))
        if (error := _error(lut, colours, wanted)) < tolerance:
            distances = (_distance(look, lut, to_float(sample)) for look, sample in zip(looks, samples, strict=False))
            return Cube(lut, error, errors, dict(zip(paths, distances, strict=True)))
        errors[size] = error
    raise BenchkitError(
        f"even a {size}³ LUT is up to {error:.1f} levels from {enhancer.method}; "
        f"{'' if model.why_no_onnx else 'use `export onnx`, or '}accept that with --tolerance {error + 0.05:.1f}"
    )


def _error(lut: Tensor, colours: Tensor, wanted: Tensor) -> float:
    found = (apply_lut(colours, lut, clamp=True, interpolation=each) for each in INTERPOLATIONS)
    return 255 * max((each - wanted).abs().max().item() for each in found)


@torch.enable_grad()
def _nudged(lut: Tensor, colours: Tensor, wanted: Tensor, tolerance: float) -> Tensor:
    """A sharp bend inside a cell errs to one side only. Moving the cell's nodes shares that error between both."""
    aim = 0.75 * tolerance / 255
    for interpolation in INTERPOLATIONS * NUDGES:
        found = apply_lut(colours, nodes := lut.detach().requires_grad_(), interpolation=interpolation)
        excess = F.softshrink(found.detach().clamp(0, 1) - wanted, aim)
        [sums], [weights] = (torch.autograd.grad(found, nodes, each, True) for each in (excess, excess.ne(0).float()))
        lut = lut - sums / weights.clamp(min=1e-6)  # Each node's mean, over the colours that are too far.
    return lut


def _distance(look: Look, lut: Tensor, pixels: Tensor) -> Distance:
    gaps = 255 * (look(pixels).clamp(0, 1) - apply_lut(pixels, lut, clamp=True)).abs()
    return Distance(gaps.mean().item(), gaps.max().item())


def to_text(lut: Tensor) -> str:
    """Only the size and the rows, which every reader takes: OpenColorIO's for Resolve refuses a title."""
    with tempfile.TemporaryDirectory() as folder:
        table = import_colour().LUT3D(lut.permute(3, 2, 1, 0).numpy())
        import_colour().write_LUT(table, path := Path(folder, "look.cube"), decimals=6)
        return path.read_text().partition("\n")[2]
