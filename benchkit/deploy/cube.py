"""The look that a global method chose for one photo, as a .cube file from sRGB to sRGB."""

import io
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchkit.deploy.enhancer import SRGB, Enhancer
from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import convert
from benchkit.imaging.input_kind import InputKind
from benchkit.imaging.photos import Photo
from benchkit.models.parts.sequential import SequentialModel
from benchkit.models.planned import Planned
from benchkit.ops import apply_lut, from_float, identity_lut, to_float

SIZES = (33, 65, 97, 129)  # Resolve reads no more.
COMMON_SIZE = 65
PIECE = 1 << 16


class Cube(NamedTuple):
    lut: Tensor  # (3, D, D, D). Not clamped: that would put a corner inside the cells where colours clip.
    error: float  # The largest on the photo's colours, in 8-bit levels, under either interpolation.
    coarser: dict[int, float]  # That error at each smaller size.


def tetrahedral(colours: Tensor, lut: Tensor) -> Tensor:
    """(3, N) in [0, 1] -> (3, N). It walks from a cell's lowest node to its highest, along the axes in order."""
    size = lut.shape[-1]
    cells = (colours * (size - 1)).floor().clamp(max=size - 2)
    along, axes = (colours * (size - 1) - cells).sort(0, descending=True)
    strides = torch.tensor([1, size, size**2])
    start = (cells.long() * strides[:, None]).sum(0, keepdim=True)
    nodes = lut.flatten(1)[:, torch.cat([start, strides[axes]]).cumsum(0)]
    return nodes[:, 0] + (nodes.diff(dim=1) * along).sum(1)


def _colours_of(photo: Photo) -> Tensor:
    """(3, N): each 8-bit sRGB colour in it, once."""
    seen, weights = torch.zeros(1 << 24, dtype=torch.bool), torch.tensor([1, 1 << 8, 1 << 16])[:, None]
    for band in photo.pixels.split(max(1, PIECE // photo.pixels.shape[2]), dim=1):
        codes = from_float(convert(to_float(band), InputKind(encoding=photo.encoding), SRGB), torch.uint8)
        seen[(codes.flatten(1) * weights).sum(0)] = True
    return seen.nonzero().T // weights % 256 / 255


@torch.no_grad()
def bake(enhancer: Enhancer, photo: Photo, exposure: float, tolerance: float) -> Cube:
    """The coarsest lattice that is within `tolerance` levels of the model on this photo."""
    model = enhancer.model
    if not (isinstance(model, Planned | SequentialModel) and model.is_global):
        raise BenchkitError(
            f"{enhancer.method} is not a global method: a LUT cannot hold edits that differ in different places; "
            "use `export onnx`, or a global method such as lut3d"
        )
    look = model.colour_map(
        enhancer.model_input(photo.pixels[None], InputKind(encoding=photo.encoding, exposure=exposure))
    )

    def exactly(colours: Tensor) -> Tensor:
        pieces = (
            convert(each[None, :, None], InputKind(exposure=exposure), enhancer.expects)
            for each in colours.split(PIECE, 1)
        )
        return torch.cat([look(piece)[0, :, 0] for piece in pieces], dim=1)

    colours = _colours_of(photo)
    wanted = exactly(colours).clamp(0, 1)
    errors: dict[int, float] = {}
    for size in SIZES:
        lut = exactly(identity_lut(size).flatten(1)).view(3, size, size, size)
        found = (
            apply_lut(colours[None, :, None], lut)[0, :, 0],
            torch.cat([tetrahedral(c, lut) for c in colours.split(PIECE, 1)], 1),
        )
        if (error := 255 * (torch.stack(found).clamp(0, 1) - wanted).abs().max().item()) < tolerance:
            return Cube(lut, error, errors)
        errors[size] = error
    raise BenchkitError(
        f"even a {size}³ LUT is up to {error:.1f} levels from {enhancer.method} on this photo; "
        f"use `export onnx`, or accept that with --tolerance {error + 0.05:.1f}"
    )


def to_text(lut: Tensor) -> str:
    """Only the size and the rows, red fastest, which every reader takes."""
    text = io.StringIO()
    np.savetxt(text, lut.flatten(1).T.numpy(), fmt="%.6f", header=f"LUT_3D_SIZE {lut.shape[-1]}", comments="")
    return text.getvalue()
