"""What is particular to `curve_guide`, `slice_apply` and `slice_chain`."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import Curves, curve_guide, slice_apply, slice_chain
from benchkit.ops.pieces import places_of
from tests.ops.cases.guide import guide_of, random_curves
from tests.ops.cases.slicing import near_identity
from tests.ops.layouts import every_backend, every_kernel, values_and_gradients


@every_kernel
def test_the_guides_gradients_on_its_corners_match_the_twin(backend):
    """Black pixels lie exactly on a fresh guide's first knot and on its clamp."""
    inputs = [torch.randint(0, 8, (2, 3, 100, 200)) / 8, *Curves.identity(8)]
    upstream = torch.randn(2, 1, 100, 200)
    results = (values_and_gradients(name, guide_of, inputs, upstream) for name in (backend, "reference"))
    assert_close(*results, atol=1e-3, rtol=1e-4)


@every_backend
@pytest.mark.parametrize("clamp", [False, True])
@pytest.mark.parametrize("count", [1, 4])
def test_one_pass_equals_stage_by_stage(backend, count, clamp):
    image, stages = (
        2 * torch.rand(2, 3, 9, 70) - 0.5,
        [(near_identity(2, (8, 5, 9)), random_curves(8)) for _ in range(count)],
    )
    expected = image.double()
    for grid, curves in stages:
        expected = slice_apply(grid.double(), curve_guide(expected, curves), expected)
    with ops.use_backend(backend):
        actual = slice_chain(image, stages, clamp=clamp)
    assert_close(actual.double(), expected.clamp(0, 1) if clamp else expected, atol=1e-4, rtol=0)


@every_backend
@pytest.mark.parametrize("columns", [1, 64])
def test_wild_places_are_clamped(backend, columns):
    wild = torch.tensor([math.nan, -math.inf, -1, 2, 3e38, math.inf])
    image, stages = torch.rand(1, 3, 6, 6), [(torch.randn(1, 12, 8, 3, columns), random_curves(8))]
    with ops.use_backend(backend):
        assert_close(*(slice_chain(image, stages, (each, each)) for each in (wild, torch.tensor([0.0, 0, 0, 1, 1, 1]))))


@every_backend
@pytest.mark.parametrize("order", [torch.arange(0, 300, 3), torch.arange(100) * 37 % 300])
def test_part_of_an_image_gives_that_part_of_the_result(backend, order):
    image, stages = torch.rand(2, 3, 300, 300), [(near_identity(2, (8, 5, 9)), random_curves(8))]
    rows, columns = places_of(image)
    with ops.use_backend(backend):
        part = slice_chain(image[:, :, order][..., order], stages, (rows[order], columns[order]))
        assert_close(part, slice_chain(image, stages)[:, :, order][..., order])


def test_the_twin_follows_the_definition():
    grid, guide, image = torch.randn(1, 12, 4, 3, 5), torch.rand(1, 6, 7), torch.rand(1, 3, 6, 7)
    with ops.use_backend("reference"):
        actual = slice_apply(grid, guide, image)
    for y, x in itertools.product(range(6), range(7)):
        sliced = grid[0]
        for position in (guide[0, y, x].item() * 4 - 0.5, (y + 0.5) * 3 / 6 - 0.5, (x + 0.5) * 5 / 7 - 0.5):
            below, above = (min(max(math.floor(position) + step, 0), sliced.shape[1] - 1) for step in (0, 1))
            sliced = sliced[:, below].lerp(sliced[:, above], position % 1)
        assert_close(actual[0, :, y, x], sliced.view(3, 4) @ torch.cat([image[0, :, y, x], torch.ones(1)]))


@every_backend
def test_a_fresh_guide_is_the_mean_of_the_channels(backend):
    image = torch.rand(2, 3, 5, 7)
    with ops.use_backend(backend):
        assert_close(curve_guide(image, Curves.identity(8)), image.mean(1, keepdim=True))


@every_backend
@pytest.mark.parametrize("columns", [2, 64])
def test_a_wild_guide_is_clamped(backend, columns):
    wild = torch.tensor([-1, 2, math.nan, math.inf, -math.inf, 3e38]).repeat(1, 4, 10)
    tame = torch.tensor([0.0, 1, 0, 1, 0, 1]).repeat(1, 4, 10)
    grid, image, upstream = torch.randn(1, 12, 8, 2, columns), torch.rand(1, 3, 4, 60), torch.randn(1, 3, 4, 60)
    results = (values_and_gradients(backend, slice_apply, [grid, guide, image], upstream) for guide in (wild, tame))
    assert_close(*results)


@every_backend
def test_a_wild_pixel_spoils_only_itself(backend):
    image, stages = torch.rand(1, 3, 4, 100), [(near_identity(1, (8, 4, 4)), random_curves(8))] * 2
    wild = image.clone()
    wild[0, 0, 1, 50:53] = torch.tensor([math.nan, math.inf, -math.inf])
    with ops.use_backend(backend):
        actual, expected = slice_chain(wild, stages, clamp=True), slice_chain(image, stages, clamp=True)
    assert 0 <= actual.min() <= actual.max() <= 1
    assert (actual != expected).any(1).nonzero().tolist() == [[0, 1, 50], [0, 1, 51], [0, 1, 52]]
