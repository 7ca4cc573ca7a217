"""What is particular to `apply_curves`."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops import apply_curves, apply_lut
from tests.ops.cases.curves import arguments, between, uneven_nodes
from tests.ops.layouts import every_backend, every_kernel, values_and_gradients


@every_backend
@pytest.mark.parametrize("size", [2, 3, 4, 9, 10, 17, 18, 33, 34, 300])
@pytest.mark.parametrize("is_even", [False, True])
def test_it_agrees_with_numpy(backend, size, is_even):
    nodes = torch.linspace(0, 1, size).expand(3, -1) if is_even else 3 * uneven_nodes(3, size) - 1
    values, image = torch.rand(3, size), 4 * torch.rand(1, 3, 3, 300) - 1.5
    image[0, :, 0, :size] = nodes
    expected = np.stack([np.interp(*(each[c].cpu() for each in (image[0], nodes, values))) for c in range(3)])
    with ops.use_backend(backend):
        actual = apply_curves(image, values, None if is_even else nodes)
    assert_close(actual[0], torch.tensor(expected).float(), atol=3e-7 * size, rtol=0)


@every_kernel
@pytest.mark.parametrize(("curves", "luts"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_one_pass_is_the_curves_and_then_the_lut(backend, curves, luts):
    inputs = [torch.rand(2, 3, 5, 70), 1.2 * torch.rand(curves, 3, 17) - 0.1, torch.rand(luts, 3, 5, 5, 5)]
    fused, apart = (
        values_and_gradients(backend, function, inputs, torch.ones_like)
        for function in (
            lambda image, values, lut: apply_curves(image, values, lut=lut),
            lambda image, values, lut: apply_lut(apply_curves(image, values), lut),
        )
    )
    assert_close(fused, apart)


@every_kernel
def test_a_clamped_result_has_the_twins_gradients(backend):
    *curves, lut = arguments((2, 3, 9, 9), lambda options: options[0])
    clamped, upstream = partial(apply_curves, clamp=True), torch.randn(2, 3, 9, 9)
    found = [values_and_gradients(name, clamped, [*curves, 6 * lut - 3], upstream) for name in (backend, "reference")]
    assert_close(*found, atol=1e-4, rtol=1e-4)


@every_backend
def test_wild_values_are_clamped_and_have_no_gradient(backend):
    wild = torch.tensor([-1, 0, 1, 2, math.nan, math.inf, -math.inf, 3e38]).expand(1, 3, 20, 8).contiguous()
    tame = torch.tensor([0.0, 0, 1, 1, 0, 1, 0, 1]).expand(1, 3, 20, 8)
    values, upstream = torch.rand(3, 4), torch.randn(wild.shape)
    actual = values_and_gradients(backend, apply_curves, [wild, values], upstream)
    assert_close(actual, values_and_gradients("reference", apply_curves, [tame, values], upstream))
    assert not actual[1].any()


@every_backend
def test_nodes_in_one_place_make_a_step(backend):
    nodes, values = torch.tensor([0, 0.5, 0.5, 1]).expand(3, -1), torch.tensor([0, 0.25, 0.75, 1]).expand(3, -1)
    image = between(torch.linspace(0, 1, 3).expand(3, -1), (1, 3, 4, 20))
    result, *gradients = values_and_gradients(backend, apply_curves, [image, values, nodes], torch.ones_like)
    assert_close(result, image.clamp(0, 1) / 2 + (image > 0.5) / 2)
    assert all(each.isfinite().all() for each in gradients)
