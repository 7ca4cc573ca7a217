import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops.resizing import Probe

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@given(
    whole=sizes, wanted=st.lists(sizes, min_size=1, max_size=2), dtype=st.sampled_from([torch.float32, torch.uint16])
)
def test_a_probe_resizes_like_the_whole_image(whole, wanted, dtype):
    image = ops.from_float(torch.rand(2, 3, *whole), dtype)
    probe = Probe.of(image, wanted)
    for size in wanted:
        assert_close(probe.resize(size), F.interpolate(ops.to_float(image), size, mode="bilinear"), atol=3e-5, rtol=0)


def test_a_probe_does_not_grow_with_the_image():
    assert Probe.of(torch.rand(1, 3, 900, 1200), [(8, 8), (8, 10)]).pixels.shape == (1, 3, 16, 36)
