import torch

from benchkit.ops import Curves, curve_guide
from benchkit.ops.guide import MAX_KNOTS
from tests.ops.cases import Case


def random_curves(knots):
    return Curves(*(part + 0.1 * torch.randn_like(part) for part in Curves.identity(knots)))


def guide_of(image, *parts):
    return curve_guide(image, Curves(*parts))


def arguments(shape, choose):
    """On a coarse lattice, so that every sum before a kink is exact, and kernel and twin fall on the same side."""
    image, curves = 1.6 * torch.rand(shape) - 0.3, random_curves(choose([8, 1, 16]))
    matrix, bias, *others = ((part * 32).round() / 32 for part in curves)
    return (image * 32).round() / 32, matrix, bias + 2**-11, *others


def with_curves(**parts):
    return curve_guide(torch.rand(1, 3, 4, 4), Curves.identity(4)._replace(**parts))


def too_many():
    return torch.zeros(1).expand(3, MAX_KNOTS + 1)


REFUSALS = [
    ("must be Curves", lambda: curve_guide(torch.rand(1, 3, 4, 4), Curves.identity(4).pack())),
    ("shapes of Curves.identity", lambda: with_curves(slopes=torch.rand(3, 5))),
    ("shapes of Curves.identity", lambda: with_curves(shifts=torch.tensor(0.0))),
    ("K <=", lambda: with_curves(shifts=too_many(), slopes=too_many())),
]
CASES = [Case("curve_guide", guide_of, arguments, REFUSALS, like_image=False, gradient_tolerance=2e-4)]
