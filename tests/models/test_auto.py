import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.models.architectures.auto import extremes
from benchkit.models.infer import infer


def test_levels_and_a_colour_cast_are_undone():
    ramp = torch.linspace(-0.1, 1.1, 900).clamp(0, 1).view(1, 1, 30, 30).expand(1, 3, 30, 30)
    faded = 0.1 + ramp * torch.tensor([0.5, 0.4, 0.2]).view(3, 1, 1)
    assert_close(benchkit.load("auto")(faded), ramp)


def test_a_flat_picture_is_left_alone():
    flat = torch.full((1, 3, 8, 8), 0.3)
    assert_close(benchkit.load("auto")(flat), flat)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("levels", [3, 256, 10**6])
@pytest.mark.parametrize(("length", "count"), [(1, 1), (23, 1), (35, 1), (5003, 26)])
def test_extremes_are_those_of_topk(length, count, levels, largest):
    values = torch.randint(levels, (2, 3, length)).float()
    for each in (values, values.sort().values, values.sort(descending=True).values):
        expected = each.topk(count, largest=largest).values
        assert torch.equal(extremes(each, count, largest).sort(descending=largest).values, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.uint16], ids=str)
@pytest.mark.parametrize("clamp", [False, True])
def test_inference_is_the_plain_stretch(dtype, clamp):
    model, image = benchkit.load("auto"), ops.from_float(0.3 + 0.1 * torch.randn(2, 3, 40, 50), dtype)
    image[1, 2] = image[1, 2, 0, 0].item()
    plain = model.plain(image)[0]
    expected = plain.clamp(0, 1) if clamp or dtype != torch.float32 else plain
    rounding = 0 if dtype == torch.float32 else 0.5 / torch.iinfo(dtype).max
    assert_close(ops.to_float(infer(model, image, clamp=clamp).image), expected, atol=rounding + 1e-6, rtol=0)
