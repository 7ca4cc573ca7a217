import torch

from benchkit.ops import to_float
from benchkit.ops.drops import lattice_drops
from benchkit.ops.samples import check_image
from tests.ops.cases import Case


def drops_of(image, size):
    """Of LUTs that are filled with the image's pixels, over and over."""
    check_image(image)
    pixels = to_float(image).flatten(2)
    return lattice_drops(pixels[..., torch.arange(size**3) % pixels.shape[2]].unflatten(2, (size, size, size)))


REFUSALS = [
    ("floating-point", lambda: lattice_drops(torch.zeros(1, 3, 2, 2, 2).long())),
    ("D >= 2", lambda: lattice_drops(torch.zeros(1, 3, 1, 1, 1))),
    ("D >= 2", lambda: lattice_drops(torch.zeros(1, 3, 2, 3, 3))),
    ("D >= 2", lambda: lattice_drops(torch.zeros(3, 3, 3, 3))),
]
CASES = [
    Case(
        "lattice_drops",
        drops_of,
        lambda shape, choose: (torch.rand(shape), choose([5, 2, 3, 4, 17])),
        REFUSALS,
        like_image=False,
    )
]
