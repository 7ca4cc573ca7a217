import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import Curves, curve_guide, slice_apply, slice_chain
from benchkit.ops.pieces import places_of
from tests.ops.layouts import DEVICE, LAYOUTS, every_backend, every_kernel, values_and_gradients

images = {
    "batch": st.integers(1, 3),
    "height": st.integers(1, 21),
    "width": st.integers(1, 200),
    "layout": st.sampled_from(list(LAYOUTS)),
    "seed": st.integers(0, 1000),
}
# From one node to more nodes than pixels. A wide image takes the kernels' node-by-node form.
grids = st.tuples(st.sampled_from([1, 2, 5, 8, 30, 33]), st.sampled_from([1, 2, 7, 64]), st.sampled_from([1, 2, 9, 64]))


def random_curves(knots):
    return Curves(*(part + 0.1 * torch.randn_like(part) for part in Curves.identity(knots)))


def near_identity(batch, shape):
    return torch.eye(3, 4).view(12, 1, 1, 1) + 0.05 * torch.randn(batch, 12, *shape)


def between_layers(batch, height, width, depth):
    """In and beyond [0, 1], but not on a layer, where the slope has two values."""
    return (torch.randint(-2, depth + 1, (batch, 1, height, width)) + 0.51 + 0.98 * torch.rand(height, width)) / depth


def guide_of(image, *curves):
    return curve_guide(image, Curves(*curves))


@every_kernel
@given(shape=grids, **images)
def test_slicing_matches_the_twin(backend, shape, batch, height, width, layout, seed):
    torch.manual_seed(seed)
    image = LAYOUTS[layout](torch.randn(batch, 3, height, width))
    inputs = [torch.randn(batch, 12, *shape), between_layers(batch, height, width, shape[0]), image]
    upstream = LAYOUTS[layout](torch.randn(image.shape))
    actual, expected = (values_and_gradients(name, slice_apply, inputs, upstream) for name in (backend, "reference"))
    assert_close(actual[0], expected[0], atol=2e-4, rtol=0)
    assert_close(actual[1:], expected[1:], atol=2e-3, rtol=1e-4)


@every_kernel
@given(knots=st.sampled_from([1, 8, 16]), **images)
def test_the_guide_matches_the_twin(backend, knots, batch, height, width, layout, seed):
    torch.manual_seed(seed)
    inputs = [LAYOUTS[layout](1.6 * torch.rand(batch, 3, height, width) - 0.3), *random_curves(knots)]
    upstream = torch.randn(batch, 1, height, width)
    actual, expected = (values_and_gradients(name, guide_of, inputs, upstream) for name in (backend, "reference"))
    assert_close(actual[0], expected[0], atol=1e-5, rtol=0)
    assert_close(actual[1:], expected[1:], atol=2e-4, rtol=1e-4)


@every_kernel
def test_the_guides_gradients_on_its_corners_match_the_twin(backend):
    """Black pixels lie exactly on a fresh guide's first knot and on its clamp."""
    inputs = [torch.randint(0, 8, (2, 3, 100, 200)) / 8, *Curves.identity(8)]
    upstream = torch.randn(2, 1, 100, 200)
    results = (values_and_gradients(name, guide_of, inputs, upstream) for name in (backend, "reference"))
    assert_close(*results, atol=1e-3, rtol=1e-4)


@every_backend
@given(
    shape=grids, count=st.integers(1, 4), dtype=st.sampled_from([torch.float32, torch.uint8, torch.uint16]), **images
)
def test_one_pass_equals_stage_by_stage(backend, shape, count, dtype, batch, height, width, layout, seed):
    torch.manual_seed(seed)
    image = LAYOUTS[layout](ops.from_float(torch.rand(batch, 3, height, width), dtype))
    stages = [(near_identity(batch, shape), random_curves(8)) for _ in range(count)]
    expected = ops.to_float(image).double()
    for grid, curves in stages:
        expected = slice_apply(grid.double(), curve_guide(expected, curves), expected)
    with ops.use_backend(backend):
        actual = slice_chain(image, stages, clamp=True)
    rounding = 0 if dtype.is_floating_point else 0.5 / torch.iinfo(dtype).max
    assert actual.dtype == dtype
    assert_close(ops.to_float(actual).double(), expected.clamp(0, 1), atol=1e-4 + rounding, rtol=0)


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


@pytest.mark.parametrize(
    ("grid", "guide", "message"),
    [
        ((1, 12, 2, 2, 2), (2, 4, 4), "grid must"),
        ((2, 9, 2, 2, 2), (2, 4, 4), "grid must"),
        ((2, 12, 2, 2, 2), (2, 4, 5), "guide must"),
    ],
)
def test_bad_shapes_are_refused(grid, guide, message):
    with pytest.raises(ValueError, match=message):
        slice_apply(torch.rand(grid), torch.rand(guide), torch.rand(2, 3, 4, 4))


@pytest.mark.skipif(len(ops.available_backends(DEVICE)) == 1, reason="the kernels are not built")
def test_the_operators_are_well_formed():
    grid, guide, image = torch.rand(2, 12, 8, 3, 2), torch.rand(2, 1, 5, 9), torch.rand(2, 3, 5, 9)
    curves, defined = random_curves(8).pack(), torch.ops.benchkit
    torch.library.opcheck(defined.slice_chain, (image, [grid], curves[None], *places_of(image), True))
    torch.library.opcheck(defined.slice_apply, tuple(tensor.requires_grad_() for tensor in (grid, guide, image)))
    torch.library.opcheck(defined.curve_guide, (image, curves.requires_grad_()))
