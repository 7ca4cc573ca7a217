"""The look that a global method chose for one photo, as a .cube file from sRGB to sRGB."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from benchkit.deploy.enhancer import SRGB, Enhancer
from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import convert
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.matrices import import_colour
from benchkit.imaging.photos import Photo
from benchkit.models.infer import infer, model_input
from benchkit.ops import apply_lut, from_float, identity_lut, to_float
from benchkit.ops.pieces import bands, in_pieces

SIZES = (33, 65, 97, 129)  # Resolve reads no more.
COMMON_SIZE = 65
PIECE, ROW = 1 << 16, 1 << 10


class Cube(NamedTuple):
    lut: Tensor  # (3, D, D, D). Not clamped: that would put a corner inside the cells where colours clip.
    error: float  # The largest on the photo's colours, in 8-bit levels, under either interpolation.
    coarser: dict[int, float]  # That error at each smaller size.


def _as_table(lut: Tensor) -> Any:
    return import_colour().LUT3D(lut.permute(3, 2, 1, 0).numpy())


def _tetrahedral(colours: Tensor, lut: Tensor) -> Tensor:
    lookup = partial(_as_table(lut).apply, interpolator=import_colour().algebra.table_interpolation_tetrahedral)
    return in_pieces(lambda piece, _: torch.from_numpy(lookup(piece.movedim(1, -1))).movedim(-1, 1), colours, PIECE)


def _colours_of(photo: Photo) -> Tensor:
    """Each 8-bit sRGB colour in it, as a (1, 3, n, ROW) picture whose last row is filled up with repeats."""
    seen, weights = torch.zeros(1 << 24, dtype=torch.bool), torch.tensor([1, 1 << 8, 1 << 16])[:, None]
    for rows, _ in bands(photo.pixels, PIECE):
        codes = from_float(
            convert(to_float(photo.pixels[:, rows]), InputKind(encoding=photo.encoding), SRGB), torch.uint8
        )
        seen[(codes.flatten(1) * weights).sum(0)] = True
    found = seen.nonzero().T
    return (F.pad(found, (0, -found.shape[1] % ROW), value=int(found[0, 0])) // weights % 256 / 255).view(1, 3, -1, ROW)


@torch.no_grad()
def bake(enhancer: Enhancer, photo: Photo, exposure: float, tolerance: float) -> Cube:
    """The coarsest lattice that is within `tolerance` levels of the model on this photo."""
    model = enhancer.model
    if not model.is_global:
        raise BenchkitError(
            f"{enhancer.method} is not a global method: a LUT cannot hold edits that differ in different places; "
            "use `export onnx`, or a global method such as lut3d"
        )
    plan = model.plan_for(model_input(model, photo.pixels[None], InputKind(encoding=photo.encoding, exposure=exposure)))

    def exactly(colours: Tensor) -> Tensor:
        return infer(model, colours, InputKind(exposure=exposure), plan=model.for_colours(plan), clamp=False).image

    colours = _colours_of(photo)
    wanted = exactly(colours).clamp(0, 1)
    errors: dict[int, float] = {}
    for size in SIZES:
        lut = exactly(identity_lut(size).flatten(2)[None]).reshape(3, size, size, size)
        found = apply_lut(colours, lut), _tetrahedral(colours, lut)
        if (error := 255 * (torch.stack(found).clamp(0, 1) - wanted).abs().max().item()) < tolerance:
            return Cube(lut, error, errors)
        errors[size] = error
    raise BenchkitError(
        f"even a {size}³ LUT is up to {error:.1f} levels from {enhancer.method} on this photo; "
        f"use `export onnx`, or accept that with --tolerance {error + 0.05:.1f}"
    )


def to_text(lut: Tensor) -> str:
    """Only the size and the rows, which every reader takes: OpenColorIO's for Resolve refuses a title."""
    with tempfile.TemporaryDirectory() as folder:
        import_colour().write_LUT(_as_table(lut), path := Path(folder, "look.cube"), decimals=6)
        return path.read_text().partition("\n")[2]
