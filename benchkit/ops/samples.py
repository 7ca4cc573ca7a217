"""Integer code values and the floats in [0, 1] that they stand for."""

import torch
from torch import Tensor

WHITE = {torch.uint8: 255, torch.uint16: 65535}


def check_image(image: Tensor) -> None:
    if not isinstance(image, Tensor):
        raise ValueError(f"image must be a tensor, not {type(image).__name__}")
    if image.ndim != 4 or image.shape[1] != 3:
        raise ValueError(f"image must be (B, 3, H, W), not {tuple(image.shape)}")
    if not image.is_floating_point() and image.dtype not in WHITE:
        raise ValueError(f"image must be floating point, uint8 or uint16, not {image.dtype}")


def check_floats(name: str, image: Tensor, *tensors: Tensor) -> None:
    """For whatever a kernel reads beside the image. Only metadata is checked, so a GPU is never waited for."""
    device = image.device
    for each in tensors:
        if not (isinstance(each, Tensor) and each.is_floating_point() and each.device == device):
            found = f"{each.dtype} on {each.device}" if isinstance(each, Tensor) else type(each).__name__
            raise ValueError(f"{name} must be floating point and on {device} as the image is, not {found}")


def to_float(image: Tensor) -> Tensor:
    """As float32, unless it is float64."""
    if image.is_floating_point():
        return image if image.dtype == torch.float64 else image.float()
    return image.float().div_(WHITE[image.dtype])


def pick(image: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`image[:, :, rows, columns]` as floats."""
    indexable = image.view(torch.int16) if image.dtype == torch.uint16 else image  # Few devices index uint16.
    return to_float(indexable[:, :, rows, columns].view(image.dtype))


def saturate(image: Tensor) -> Tensor:
    """Clamp to [0, 1], with NaN as 0."""
    return image.nan_to_num(0.0).clamp(0, 1)


def from_float(image: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert to `dtype`; integers are clamped and rounded."""
    if dtype.is_floating_point:
        return image.to(dtype)
    return saturate(image.float()).mul_(WHITE[dtype]).round_().to(dtype)
