"""The resize that every method's thumbnail uses."""

from torch import Tensor
from torch.nn import functional as F

from benchkit.ops.samples import to_float


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """(B, 3, H, W) of any sample type -> float (B, 3, *size). Bilinear, without antialiasing."""
    image = to_float(image)
    return image if image.shape[2:] == size else F.interpolate(image, size, mode="bilinear")
