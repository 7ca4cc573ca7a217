import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit import ops
from benchkit.ops.resizing import Probe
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
