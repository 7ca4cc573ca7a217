"""Matrices between linear colour spaces, from colour-science."""

import threading
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any, Literal
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from benchkit.storage import digest, file_digest, home, replacing

# `xyz` is under sRGB's white, D65, and `xyz-d50` under ProPhoto's. In `relative-xyz`, D65 is (1, 1, 1).
Space = Literal["srgb", "prophoto", "xyz", "xyz-d50", "relative-xyz"]

_importing = threading.Lock()


def import_colour() -> ModuleType:
    """colour-science. It takes over a second to import, and would change how NumPy prints for everyone."""
    with _importing, np.printoptions():
        import colour
    return colour


def _derive_to_xyz() -> dict[str, Any]:
    colour = import_colour()
    srgb, prophoto = (colour.RGB_COLOURSPACES[name] for name in ("sRGB", "ProPhoto RGB"))
    d65, d50 = (colour.xy_to_XYZ(space.whitepoint) for space in (srgb, prophoto))
    # In single precision, for any other rounding would change the fingerprints of rendered datasets.
    cones = colour.CHROMATIC_ADAPTATION_TRANSFORMS["Bradford"].astype(np.float32).astype(np.float64)
    adapted = np.linalg.solve(cones, np.diag((cones @ d65) / (cones @ d50)) @ cones)
    # From the primaries, since the matrices that the standards print are rounded to four places.
    return {
        "srgb": colour.normalised_primary_matrix(srgb.primaries, srgb.whitepoint),
        "prophoto": adapted @ colour.normalised_primary_matrix(prophoto.primaries, prophoto.whitepoint),
        "xyz": np.eye(3),
        "xyz-d50": adapted,
        "relative-xyz": np.diag(d65 / d65[1]),
    }


@cache
def _to_xyz() -> dict[str, Any]:
    """Kept on disk, under a zip's checksums, so that only the first command ever waits for the import."""
    path = home() / "colour" / f"{digest([version('colour-science'), file_digest(Path(__file__))])[:16]}.npz"
    with suppress(OSError, EOFError, ValueError, RuntimeError, BadZipFile), path.open("rb") as file:
        return dict(np.load(file))
    derived = _derive_to_xyz()
    with suppress(OSError), replacing(path) as temporary, temporary.open("wb") as copy:
        np.savez(copy, **derived)
    return derived


def _between(source: Space, target: Space) -> list[list[float]]:
    return np.linalg.solve(_to_xyz()[target], _to_xyz()[source]).tolist()


# What `torch.compiler.assume_constant_result` does, without its seconds of importing the compiler.
vars(_between)["_dynamo_marked_constant"] = True


def matrix(source: Space, target: Space) -> Tensor:
    """(3, 3) float64. Made each time, for a tensor that was kept from a model's tracing would be no real one."""
    return torch.tensor(_between(source, target), dtype=torch.float64)
