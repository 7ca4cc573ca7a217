"""What is particular to `apply_lut`."""

import math
from functools import partial

import numpy as np
import PyOpenColorIO as ocio
import pytest
import torch
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import apply_lut, identity_lut
from benchkit.ops.lut import INTERPOLATIONS, plain_apply_lut
from tests.ops.cases.lut import between_nodes
from tests.ops.layouts import LAYOUTS, every_backend, every_kernel, values_and_gradients

either_way = pytest.mark.parametrize("interpolation", INTERPOLATIONS)


@every_kernel
@either_way
def test_a_clamped_result_has_the_twins_gradients(backend, interpolation):
    inputs, upstream = [between_nodes((2, 3, 9, 9), 4), 3 * torch.rand(3, 4, 4, 4) - 1], torch.randn(2, 3, 9, 9)
    clamped = partial(apply_lut, clamp=True, interpolation=interpolation)
    assert_close(*(values_and_gradients(name, clamped, inputs, upstream) for name in (backend, "reference")))


@every_backend
@either_way
def test_it_agrees_with_opencolorio(backend, interpolation):
    lut, image = torch.rand(3, 7, 7, 7), torch.rand(1, 3, 20, 30)
    theirs = ocio.INTERP_LINEAR if interpolation == "trilinear" else ocio.INTERP_TETRAHEDRAL
    transform = ocio.Lut3DTransform(gridSize=7, interpolation=theirs)
    transform.setData(lut.permute(3, 2, 1, 0).cpu().numpy().ravel())
    pixels = np.array(image[0].permute(1, 2, 0).cpu().numpy(), order="C")
    ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
    with ops.use_backend(backend):
        assert_close(apply_lut(image, lut, interpolation=interpolation)[0].permute(1, 2, 0), torch.tensor(pixels))


@every_kernel
def test_between_tetrahedra_the_gradient_is_the_twins(backend):
    """Where greys lie, and so much of a photo."""
    image = torch.cartesian_prod(*[torch.tensor([0.0, 1, 3, 4, 5, 7, 8]) / 8] * 3).T.reshape(1, 3, 7, 49)
    inputs, upstream = [image, torch.rand(3, 3, 3, 3)], torch.randn(image.shape)
    look_up = partial(apply_lut, interpolation="tetrahedral")
    assert_close(*(values_and_gradients(name, look_up, inputs, upstream) for name in (backend, "reference")))


@every_backend
@either_way
def test_wild_values_are_clamped_and_have_no_gradient(backend, interpolation):
    look_up = partial(apply_lut, interpolation=interpolation)
    wild = torch.tensor([-1, 0, 1, 2, math.nan, math.inf, -math.inf, 3e38]).expand(1, 3, 20, 8).contiguous()
    tame = torch.tensor([0.0, 0, 1, 1, 0, 1, 0, 1]).expand(1, 3, 20, 8)
    lut, upstream = torch.rand(3, 4, 4, 4), torch.randn(wild.shape)
    actual = values_and_gradients(backend, look_up, [wild, lut], upstream)
    assert_close(actual, values_and_gradients("reference", look_up, [tame, lut], upstream))
    assert not actual[1].any()


@every_backend
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
def test_the_identity_keeps_every_level(backend, dtype):
    levels = torch.arange(torch.iinfo(dtype).max + 1).to(dtype).expand(1, 3, 1, -1)
    with ops.use_backend(backend):
        assert torch.equal(apply_lut(levels, identity_lut(33)), levels)


@every_backend
@pytest.mark.parametrize("layout", ["planar", "channels-last"])
@pytest.mark.parametrize(("value", "code"), [(math.nan, 0), (-3e38, 0), (3e38, 255)])
def test_a_wild_lut_gives_clamped_integers(backend, layout, value, code):
    image = LAYOUTS[layout](torch.full((1, 3, 2, 64), 99, dtype=torch.uint8))
    with ops.use_backend(backend):
        assert (apply_lut(image, torch.full((3, 2, 2, 2), value)) == code).all()


@every_backend
@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_may_have_any_layout_or_be_the_image(backend, layout):
    image, lut = torch.rand(2, 3, 9, 70), torch.rand(3, 5, 5, 5) * 2 - 0.5
    expected = plain_apply_lut(image, lut[None])
    out = LAYOUTS[layout](torch.zeros_like(image))
    with ops.use_backend(backend):
        assert apply_lut(image, lut, out=out) is out
        assert_close(out, expected)
        assert_close(apply_lut(out.copy_(image), lut, out=out, clamp=True), expected.clamp(0, 1))


@every_backend
def test_out_may_overlap_the_image(backend):
    canvas, lut = torch.rand(1, 3, 10, 70), torch.rand(3, 5, 5, 5)
    expected = plain_apply_lut(canvas[:, :, :-1], lut[None])
    with ops.use_backend(backend):
        assert_close(apply_lut(canvas[:, :, :-1], lut, out=canvas[:, :, 1:]), expected)


@pytest.mark.parametrize("layout", ["planar", "channels-last"])
def test_the_twin_keeps_the_layout_too(layout):
    image = LAYOUTS[layout](torch.rand(2, 3, 5, 7))
    with ops.use_backend("reference"):
        assert apply_lut(image, identity_lut(3)).stride() == image.stride()


@every_kernel
def test_out_may_reach_beyond_32_bits(backend):
    image = torch.empty(2**31 + 64, dtype=torch.uint8).as_strided((1, 3, 2, 8), (0, 2**30, 8, 1))
    image.copy_(torch.arange(48).view(1, 3, 2, 8))
    with ops.use_backend(backend):
        apply_lut(image, 1 - identity_lut(2), out=image)
    assert image.flatten().tolist() == [255 - code for code in range(48)]


@pytest.mark.slow
@every_kernel
def test_writing_into_out_is_well_formed(backend):
    image, luts = torch.rand(2, 3, 5, 7), torch.rand(2, 3, 4, 4, 4)
    with ops.use_backend(backend):
        torch.library.opcheck(torch.ops.benchkit.apply_lut_into, (image, luts, True, True, torch.empty_like(image)))
