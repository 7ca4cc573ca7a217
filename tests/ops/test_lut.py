import math
import shutil
from functools import partial

import numpy as np
import PyOpenColorIO as ocio
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import apply_lut, identity_lut, reference
from tests.ops.layouts import DEVICE, LAYOUTS, every_backend, every_kernel, values_and_gradients

on_cpu_kernels = pytest.mark.skipif("cuda" in ops.available_backends(DEVICE), reason="it is about the C++ kernels")
cases = given(
    batch=st.integers(1, 5),
    height=st.integers(1, 23),
    width=st.integers(1, 200),
    size=st.sampled_from([2, 3, 5, 17, 33]),
    shared=st.booleans(),
    layout=st.sampled_from(list(LAYOUTS)),
    seed=st.integers(0, 1000),
)


def random_lut(batch, size, shared):
    return torch.rand(3, size, size, size) if shared else torch.rand(batch, 3, size, size, size)


def between_nodes(shape, size):
    """Values in and beyond [0, 1], but not on a node, where the slope has two values."""
    return (torch.randint(-1, size, shape) + 0.01 + 0.98 * torch.rand(shape)) / (size - 1)


@on_cpu_kernels
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_kernels_were_built():
    assert "cpu-portable" in ops.available_backends()


@every_kernel
@cases
def test_values_and_gradients_match_the_twin(backend, batch, height, width, size, shared, layout, seed):
    torch.manual_seed(seed)
    image = LAYOUTS[layout](between_nodes((batch, 3, height, width), size))
    inputs, upstream = [image, random_lut(batch, size, shared)], LAYOUTS[layout](torch.randn(image.shape))
    actual = values_and_gradients(backend, apply_lut, inputs, upstream)
    expected = values_and_gradients("reference", apply_lut, inputs, upstream)
    assert_close(actual[0], expected[0], atol=1e-5, rtol=0)
    assert_close(actual[1:], expected[1:], atol=5e-4, rtol=1e-4)


@every_kernel
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
@cases
def test_integers_match_the_twin(backend, dtype, batch, height, width, size, shared, layout, seed):
    torch.manual_seed(seed)
    image = LAYOUTS[layout](ops.from_float(torch.rand(batch, 3, height, width), dtype))
    lut = random_lut(batch, size, shared) * 1.4 - 0.2
    with ops.use_backend(backend):
        actual = apply_lut(image, lut)
    exact = reference.apply_lut(ops.to_float(image).double(), lut.view(-1, *lut.shape[-4:]), clamp=True)
    white = torch.iinfo(dtype).max
    assert actual.dtype == dtype
    assert (actual.double() - exact * white).abs().max() <= 0.5 + 5e-6 * white


@every_kernel
@pytest.mark.parametrize("layout", ["planar", "channels-last", "cropped"])
def test_a_large_image_matches_the_twin(backend, layout):
    """Large enough for the wide lattice, stores that bypass the cache, and several gradient sums."""
    image = LAYOUTS[layout](between_nodes((2, 3, 1001, 1008), 9))
    inputs, upstream = [image, torch.rand(2, 3, 9, 9, 9)], torch.randn(image.shape)
    actual = values_and_gradients(backend, apply_lut, inputs, upstream)
    assert_close(actual, values_and_gradients("reference", apply_lut, inputs, upstream), atol=1e-3, rtol=1e-4)


@every_kernel
def test_a_clamped_result_has_the_twins_gradients(backend):
    inputs, upstream = [between_nodes((2, 3, 9, 9), 4), 3 * torch.rand(3, 4, 4, 4) - 1], torch.randn(2, 3, 9, 9)
    clamped = partial(apply_lut, clamp=True)
    assert_close(*(values_and_gradients(name, clamped, inputs, upstream) for name in (backend, "reference")))


def test_the_twin_has_the_right_gradients():
    inputs = between_nodes((2, 3, 3, 2), 3).double(), torch.rand(2, 3, 3, 3, 3).double()
    assert torch.autograd.gradcheck(apply_lut, [tensor.requires_grad_() for tensor in inputs])


@every_backend
def test_it_agrees_with_opencolorio(backend):
    lut, image = torch.rand(3, 7, 7, 7), torch.rand(1, 3, 20, 30)
    transform = ocio.Lut3DTransform(gridSize=7, interpolation=ocio.INTERP_LINEAR)
    transform.setData(lut.permute(3, 2, 1, 0).cpu().numpy().ravel())
    pixels = np.array(image[0].permute(1, 2, 0).cpu().numpy(), order="C")
    ocio.Config.CreateRaw().getProcessor(transform).getDefaultCPUProcessor().applyRGB(pixels)
    with ops.use_backend(backend):
        assert_close(apply_lut(image, lut)[0].permute(1, 2, 0), torch.tensor(pixels))


@every_backend
def test_wild_values_are_clamped_and_have_no_gradient(backend):
    wild = torch.tensor([-1, 0, 1, 2, math.nan, math.inf, -math.inf, 3e38]).expand(1, 3, 20, 8).contiguous()
    tame = torch.tensor([0.0, 0, 1, 1, 0, 1, 0, 1]).expand(1, 3, 20, 8)
    lut, upstream = torch.rand(3, 4, 4, 4), torch.randn(wild.shape)
    actual = values_and_gradients(backend, apply_lut, [wild, lut], upstream)
    assert_close(actual, values_and_gradients("reference", apply_lut, [tame, lut], upstream))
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
    expected = reference.apply_lut(image, lut[None])
    out = LAYOUTS[layout](torch.zeros_like(image))
    with ops.use_backend(backend):
        assert apply_lut(image, lut, out=out) is out
        assert_close(out, expected)
        assert_close(apply_lut(out.copy_(image), lut, out=out, clamp=True), expected.clamp(0, 1))


@every_backend
def test_out_may_overlap_the_image(backend):
    canvas, lut = torch.rand(1, 3, 10, 70), torch.rand(3, 5, 5, 5)
    expected = reference.apply_lut(canvas[:, :, :-1], lut[None])
    with ops.use_backend(backend):
        assert_close(apply_lut(canvas[:, :, :-1], lut, out=canvas[:, :, 1:]), expected)


@every_backend
@pytest.mark.parametrize("layout", ["planar", "channels-last"])
def test_the_layout_is_kept(backend, layout):
    image = LAYOUTS[layout](torch.rand(2, 3, 5, 7))
    with ops.use_backend(backend):
        assert apply_lut(image, identity_lut(3)).stride() == image.stride()


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (1, 3, 0, 4)])
def test_an_empty_image_gives_an_empty_result(shape):
    assert apply_lut(torch.empty(shape), identity_lut(3)).shape == shape


@on_cpu_kernels
def test_gradients_do_not_depend_on_the_number_of_threads():
    inputs, upstream = [torch.rand(1, 3, 300, 400), torch.rand(3, 5, 5, 5)], torch.randn(1, 3, 300, 400)
    threads, results = torch.get_num_threads(), []
    for count in (1, 3, threads):
        torch.set_num_threads(count)
        results.append(values_and_gradients(ops.available_backends(DEVICE)[0], apply_lut, inputs, upstream))
    assert_close(results[0], results[1], atol=0, rtol=0)


@pytest.mark.parametrize(
    ("image", "lut", "out", "message"),
    [
        (torch.rand(3, 4, 4), identity_lut(3), None, r"\(B, 3, H, W\)"),
        (torch.ones(1, 3, 4, 4, dtype=torch.int32), identity_lut(3), None, "uint8"),
        (torch.rand(1, 3, 4, 4), torch.rand(3, 3, 3, 4), None, "lut must be"),
        (torch.rand(1, 3, 4, 4), torch.rand(3, 1, 1, 1), None, "from 2"),
        (torch.rand(3, 3, 4, 4), torch.rand(2, 3, 3, 3, 3), None, "one per image"),
        (torch.rand(1, 3, 4, 4), identity_lut(3), torch.empty(1, 3, 4, 5), "out must match"),
        (torch.rand(1, 3, 4, 4), identity_lut(3), torch.empty(1).expand(1, 3, 4, 4), "expanded"),
        (torch.rand(1, 3, 4, 4), identity_lut(3).requires_grad_(), torch.empty(1, 3, 4, 4), "no_grad"),
    ],
)
def test_bad_arguments_are_refused(image, lut, out, message):
    with pytest.raises(ValueError, match=message):
        apply_lut(image, lut, out)


@every_kernel
def test_the_operators_are_well_formed(backend):
    image, luts = torch.rand(2, 3, 5, 7), torch.rand(2, 3, 4, 4, 4)
    with ops.use_backend(backend):
        torch.library.opcheck(torch.ops.benchkit.apply_lut_into, (image, luts, True, torch.empty_like(image)))
        torch.library.opcheck(torch.ops.benchkit.apply_lut, (image.requires_grad_(), luts.requires_grad_(), False))


def test_it_compiles_as_one_graph():
    compiled = torch.compile(apply_lut, fullgraph=True, backend="aot_eager")
    inputs, upstream = [torch.rand(2, 3, 5, 7), torch.rand(3, 4, 4, 4)], torch.randn(2, 3, 5, 7)
    best = ops.available_backends(DEVICE)[0]
    assert_close(*(values_and_gradients(best, function, inputs, upstream) for function in (compiled, apply_lut)))
