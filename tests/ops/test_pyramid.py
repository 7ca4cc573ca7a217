"""The pyramid, its filter and the edges against their definitions, and the kernels at the seams of their tiles."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops.edges import canny, trace_edges
from benchkit.ops.laplacian import SIZES, finish_level, plain_refine_level, refine_level, remapped
from benchkit.ops.pyramid import expanded, halved_size, plain_reduce_level, reduce_level
from tests.ops.layouts import every_backend, on_cpu_kernels

TINY = [(1, 1), (1, 2), (2, 3), (3, 1), (4, 5)]
SEAMS = [(3, 253), (3, 513), (2, 514), (2, 1027), (33, 3), (129, 2), (258, 3)]


def blurred(maps):
    taps = np.array([1, 4, 6, 4, 1]) / 16
    return torch.from_numpy(ndimage.correlate(maps.cpu().numpy(), np.outer(taps, taps)[None, None], mode="mirror"))


def level_arguments(size):
    image = torch.rand(2, 3, *size)
    return image, torch.rand(2, 12, *halved_size(image)), 0.3 * torch.randn(sum(SIZES)), torch.rand(2, 3, 3, 3, 3)


@pytest.mark.parametrize("size", [*TINY, (9, 12)])
def test_reducing_and_expanding_are_the_mirrored_blur(size):
    image = torch.rand(2, 3, *size)
    half = plain_reduce_level(image)
    assert_close(half.cpu(), blurred(image)[..., ::2, ::2])
    spread = torch.zeros(2, 3, 2 * half.shape[2], 2 * half.shape[3])
    spread[..., ::2, ::2] = half
    assert_close(expanded(half, image).cpu(), 4 * blurred(spread)[..., : size[0], : size[1]])


def test_two_steps_of_the_remapping_are_all_ten():
    level = torch.cat([torch.linspace(-0.3, 1.3, 290), torch.arange(10) / 9]).view(1, 3, 10, 10)
    expected, shape = torch.randn_like(level) / 4, torch.randn(1, 2, 10, 10)
    found, (alpha, sigma) = remapped(expected, level, shape), shape.split(1, dim=1)
    for tone in torch.linspace(0, 1, 10):
        weight, gap = (1 - 9 * (level - tone).abs()).relu(), expected - tone
        expected = expected + weight * alpha * gap * (-2 * (sigma * gap) ** 2).exp()
    assert_close(found, expected)


@every_backend
@pytest.mark.parametrize("size", TINY + SEAMS)
def test_the_kernels_match_their_twins_at_every_edge_and_seam(backend, size):
    image, coarser, network, luts = level_arguments(size)
    with ops.use_backend(backend):
        found = (
            reduce_level(image, luts),
            refine_level(2 * image - 0.5, coarser, network),
            finish_level(image, coarser, network, luts),
        )
    expected = (
        plain_reduce_level(image, luts),
        plain_refine_level(2 * image - 0.5, coarser, network),
        plain_refine_level(image, coarser, network, luts),
    )
    assert_close(found, expected, atol=1e-4, rtol=0)


@on_cpu_kernels
@torch.no_grad()
def test_the_twin_in_bands_is_the_twin():
    image, coarser, network, _ = level_arguments((37, 4101))
    with ops.use_backend("reference"):
        found = refine_level(image, coarser, network)
    assert_close(found, plain_refine_level(image, coarser, network), atol=1e-4, rtol=0)


@every_backend
def test_a_value_that_is_not_finite_is_reduced_as_black_or_white(backend):
    image, meant = torch.rand(1, 3, 5, 6).repeat(2, 1, 1, 1).split(1)
    image[0, :, 2, 2], meant[0, :, 2, 2] = torch.tensor([[torch.nan, torch.inf, -torch.inf], [0, 1, 0]])
    with ops.use_backend(backend):
        assert torch.equal(reduce_level(image), reduce_level(meant))


@every_backend
def test_a_weak_ridge_is_an_edge_as_far_as_it_winds_from_a_strong_one(backend):
    slopes = torch.zeros(2, 3, 9, 300)
    slopes[:, 2] = 1  # Downwards, so that ridges lie along the rows.
    columns = torch.arange(300)
    slopes[:, 0, 1 + (columns % 8 - 4).abs(), columns] = 0.15
    winding = (slopes[0, 0] > 0).float()
    slopes[:, 0, 8] = 0.15  # Joined to nothing.
    slopes[0, 0, 2, 299] = 0.25
    with ops.use_backend(backend):
        assert_close(trace_edges(slopes, 0.1, 0.2)[:, 0], torch.stack([winding, 0 * winding]))


def test_canny_draws_one_line_along_a_step_and_none_along_a_faint_one():
    step = torch.tensor([0, 0, 0, 0, 0.5, 1, 1, 1, 1]).expand(1, 3, 6, 9)
    assert_close(canny(step), (step[:, :1] == 0.5).float())
    assert_close(canny(step.mT), canny(step).mT)
    assert not canny(step / 50).any()
