"""What is particular to `resize`, `resample` and probes."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops.resizing import Probe, resample
from tests.ops.layouts import LAYOUTS, every_backend

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@every_backend
@given(
    whole=sizes,
    wanted=st.lists(sizes, min_size=1, max_size=2),
    dtype=st.sampled_from([torch.float32, torch.uint8, torch.uint16]),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_resizes_and_probes_agree_with_pytorch(backend, whole, wanted, dtype, layout):
    image = LAYOUTS[layout](ops.from_float(torch.rand(2, 3, *whole), dtype))
    with ops.use_backend(backend):
        probe = Probe.of(image, wanted)
        for size in wanted:
            expected = F.interpolate(ops.to_float(image), size, mode="bilinear")
            assert_close((probe.resize(size), ops.resize(image, size)), (expected, expected), atol=3e-5, rtol=0)


def test_a_probe_does_not_grow_with_the_image():
    assert Probe.of(torch.rand(1, 3, 900, 1200), [(8, 8), (8, 10)]).pixels.shape == (1, 3, 16, 36)


@every_backend
def test_a_position_beyond_the_image_takes_its_edge(backend):
    wild = torch.tensor([math.nan, -math.inf, -3e38, -0.5, 3.5, 4, 3e38, math.inf])
    image, edges = torch.rand(2, 3, 4, 4), torch.tensor([0, 0, 0, 0, 3, 3, 3, 3])
    with ops.use_backend(backend):
        assert torch.equal(resample(image, wild, wild), image[:, :, edges][..., edges])


@every_backend
def test_the_edge_is_found_where_a_float_cannot_name_it(backend):
    """The last of 2^24 + 4 columns rounds up to one beyond it."""
    row = torch.zeros(2**24 + 5, dtype=torch.uint8)
    row[-2] = 255
    with ops.use_backend(backend):
        assert resample(row[:-1].expand(1, 3, 1, -1), torch.zeros(1), torch.tensor([3e38])).unique() == 1


@pytest.mark.parametrize("size", [[2, 5], torch.Size([2, 5]), (np.int64(2), np.int32(5))])
def test_a_size_may_be_any_two_whole_numbers(size):
    assert ops.resize(torch.rand(1, 3, 4, 4), size).shape == (1, 3, 2, 5)


@pytest.mark.slow
def test_a_resize_to_a_size_that_varies_compiles_as_one_graph():
    def halved(image):
        return ops.resize(image, (image.shape[2] // 2, image.shape[3] // 2))

    image = torch.rand(2, 3, 10, 14)
    assert_close(torch.compile(halved, fullgraph=True, dynamic=True, backend="aot_eager")(image), halved(image))
