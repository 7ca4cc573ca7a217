import torch

from benchkit.ops.histogram import BINS, joint_histogram
from tests.ops.cases import Case


def scaled(image, other):
    """A bin is so narrow that the counts' slopes are in the hundreds."""
    return joint_histogram(image, other) / BINS


def arguments(shape, choose):
    """Some values lie beyond the bins."""
    return 1.2 * torch.rand(shape) - 0.1, 1.2 * torch.rand(shape) - 0.1


REFUSALS = [("other must be", lambda: joint_histogram(torch.rand(1, 3, 4, 4), torch.rand(1, 3, 4, 5)))]
CASES = [Case("joint_histogram", scaled, arguments, REFUSALS, like_image=False, costly=True, tolerance=5e-7)]
