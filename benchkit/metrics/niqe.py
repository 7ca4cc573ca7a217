"""NIQE (Mittal, Soundararajan and Bovik, 2013): how far a picture's local statistics are from pristine photos'."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from benchkit.download.files import fetch
from benchkit.errors import BenchkitError
from benchkit.metrics.strips import as_floats, reads_in_parts

PRISTINE_URL = (
    "https://raw.githubusercontent.com/XPixelGroup/BasicSR/8d56e3a045f9fb3e1d8872f92ee4a4f07f886b0a"
    "/basicsr/metrics/niqe_pris_params.npz"
)
PRISTINE_SHA256 = "2a7c182a68c9e7f1b2e2e5ec723279d6f65d912b6fcaf37eb2bf03d7367c4296"
BLOCK = 96
_RADIUS, _SIGMA = 3, 7 / 6
_HALVING = [weight / 256 for weight in (-3, -9, 29, 111, 111, 29, -9, -3)]
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))
_FLAT = 1e-9  # In levels. Less than this from the local mean is rounding, whose sign would count in a fit.


def check_size(height: int, width: int, name: object) -> None:
    if (height // BLOCK) * (width // BLOCK) < 2:
        raise BenchkitError(
            f"{name} is {width}×{height}, too small for NIQE; use pictures of {2 * BLOCK}×{BLOCK} or more"
        )


@cache
def pristine_model() -> tuple[Tensor, Tensor]:
    """The mean (36,) and the covariance (36, 36) of its features."""
    with np.load(fetch(PRISTINE_URL, PRISTINE_SHA256)) as arrays:
        return torch.from_numpy(arrays["mu_pris_param"]).flatten(), torch.from_numpy(arrays["cov_pris_param"])


@reads_in_parts
def niqe(output: Tensor) -> float | None:
    """Of an sRGB (3, H, W) picture, taken in 8 bits. None if it is too flat to have two blocks that can be fitted."""
    height, width = (side // BLOCK * BLOCK for side in output.shape[1:])
    luma = torch.cat([_luma(strip) for strip in output[:, :height, :width].split(BLOCK, dim=1)])
    features = torch.cat([_features(luma, BLOCK), _features(_halved(_halved(luma).T).T, BLOCK // 2)], dim=1)
    whole = features[~features.isnan().any(1)]
    if len(whole) < 2:
        return None
    mean, covariance = pristine_model()
    gap = mean - features.nanmean(0)
    return (gap @ torch.linalg.pinv((covariance + whole.T.cov()) / 2, rtol=1e-15) @ gap).sqrt().item()


def _luma(picture: Tensor) -> Tensor:
    """(3, H, W) -> (H, W) whole levels from 16 to 235. Float32 holds them, and both halvings, exactly."""
    red, green, blue = (as_floats(picture) * 255).round().cpu().double() / 255
    return (16 + 65.481 * red + 128.553 * green + 24.966 * blue).round().float()


def _filtered(plane: Tensor, weights: list[float], step: int = 1) -> Tensor:
    """Down its rows, wherever all the weights fit."""
    count = len(plane) - len(weights) + 1
    total = torch.zeros_like(plane[:count:step])
    for first, weight in enumerate(weights):
        total.add_(plane[first : first + count : step], alpha=weight)
    return total


def _halved(plane: Tensor) -> Tensor:
    return _filtered(torch.cat([plane[:3].flip(0), plane, plane[-3:].flip(0)]), _HALVING, step=2)


def _features(plane: Tensor, block: int) -> Tensor:
    """(H, W) -> (blocks, 18), a row of blocks at a time."""
    offsets = torch.arange(-_RADIUS, _RADIUS + 1, dtype=torch.float64)
    gaussian = (-(offsets**2) / (2 * _SIGMA**2)).softmax(0).tolist()
    rows, columns = (torch.arange(-_RADIUS, side + _RADIUS).clamp(0, side - 1) for side in plane.shape)
    features = []
    for top in range(0, len(plane), block):
        padded = plane[rows[top : top + block + 2 * _RADIUS]][:, columns].double()
        mean, square = (_filtered(_filtered(each, gaussian).T, gaussian).T for each in (padded, padded**2))
        detail = torch.nn.functional.hardshrink(plane[top : top + block] - mean, _FLAT)
        blocks = torch.stack((detail / ((square - mean**2).abs().sqrt() + 1)).split(block, dim=1))
        shape, left, right = _fit(blocks)
        own = [shape, (left + right) / 2]
        for shift in _NEIGHBOURS:
            shape, left, right = _fit(blocks * blocks.roll(shift, (1, 2)))
            own += [shape, (right - left) * _gamma_ratio(2, shape), left, right]
        features.append(torch.stack(own, dim=1))
    return torch.cat(features)


def _gamma_ratio(order: int, shape: Tensor) -> Tensor:
    """Γ(order / shape) / Γ(1 / shape)."""
    return ((order / shape).lgamma() - (1 / shape).lgamma()).exp()


@cache
def _shapes() -> tuple[Tensor, Tensor]:
    """The candidate shapes, and the ratios of moments at which each gives way to the next."""
    shapes = torch.arange(200, 10_001, dtype=torch.float64) / 1000
    ratios = _gamma_ratio(2, shapes) ** 2 / _gamma_ratio(3, shapes)
    return shapes, (ratios[:-1] + ratios[1:]) / 2


def _fit(blocks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(N, h, w) -> the shape and the left and right scales of an asymmetric generalised Gaussian, each (N,)."""
    values = blocks.flatten(1)
    sides = values.clamp(max=0), values.clamp(min=0)
    left, right = ((side.square().sum(1) / side.count_nonzero(1)).sqrt() for side in sides)
    skew = left / right
    ratio = values.abs().mean(1) ** 2 / values.square().mean(1) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shapes, bounds = _shapes()
    shape = shapes[torch.bucketize(ratio.nan_to_num(0), bounds)]  # MATLAB and BasicSR give a flat block the first.
    scale = _gamma_ratio(3, shape).rsqrt()
    return shape, left * scale, right * scale
