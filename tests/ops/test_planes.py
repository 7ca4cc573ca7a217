import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchkit import ops
from benchkit.deploy.video.colours import Tags, coding_of
from benchkit.ops.cpu import variants
from benchkit.ops.planes import look_up_planes, planes_to_rgb, rgb_to_planes
from tests.ops.layouts import on_cpu_kernels

pytestmark = on_cpu_kernels
CELLS = st.sampled_from([1, 2])


def random_planes(height, width, across, down, bits, low=0.0, high=1.0):
    shapes = [(height, width), *[(-(-height // down), -(-width // across))] * 2]
    codes = (torch.randint(int(low * 2**bits), int(high * 2**bits), (rows, columns + 3)) for rows, columns in shapes)
    return [each.to(torch.uint8 if bits == 8 else torch.uint16)[:, :-3] for each in codes]


@given(st.integers(1, 35), st.integers(1, 200), CELLS, CELLS, st.sampled_from([8, 10, 16]), st.sampled_from([1, 2]))
def test_the_kernels_agree_with_their_twins(height, width, across, down, bits, levels):
    planes, coding = random_planes(height, width, across, down, bits), coding_of(Tags(1, levels, 1, 1), bits)
    image, lut = ops.from_float(torch.rand(1, 3, height, width) * 1.4 - 0.2, planes[0].dtype), torch.randn(3, 3, 3, 3)

    def results(backend):
        with ops.use_backend(backend):
            rgb_to_planes(image, coding, written := [each.clone() for each in planes])
            look_up_planes(looked_up := [each.clone() for each in planes], coding, lut)
            return torch.cat([each.flatten().int() for each in (planes_to_rgb(planes, coding), *written, *looked_up)])

    plain = results("reference")
    assert all((results(name) - plain).abs().max() <= 1 for name in variants())


@pytest.mark.parametrize("bits", [8, 10])
def test_an_unchanged_picture_gets_its_own_samples_back(bits):
    planes, coding = random_planes(33, 131, 2, 2, bits, 0.4, 0.6), coding_of(Tags(6, 1, 1, 1), bits)
    rgb_to_planes(planes_to_rgb(planes, coding), coding, out := [torch.zeros_like(each) for each in planes])
    look_up_planes(out, coding, ops.identity_lut(5))
    assert all(map(torch.equal, planes, out))


def test_planes_that_do_not_belong_together_are_refused():
    with pytest.raises(ValueError, match="half of them"):
        planes_to_rgb(random_planes(8, 8, 4, 1, 8), coding_of(Tags(1, 1, 1, 1), 8))
