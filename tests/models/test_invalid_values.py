"""NaN and other ranges never turn into a plausible picture, and gradients are never silently wrong."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import benchkit
from benchkit.errors import BenchkitError
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.models.infer import infer
from benchkit.ops import to_float
from tests.models.perturbed import GENTLE, perturbed
from tests.pictures import pictures, sample_photo

CPU = torch.device("cpu")


def gentle(name):
    return perturbed(name, **GENTLE.get(name, {}))


class Scaled(nn.Module):
    def __init__(self, gain, offset, margin):
        super().__init__()
        self.gain, self.offset, self.tile_margin = gain, offset, margin

    def forward(self, image):
        return image * self.gain + self.offset


@pytest.mark.parametrize("name", methods())
@torch.no_grad()
def test_one_bad_pixel_spoils_only_itself(name):
    model, image = gentle(name), to_float(sample_photo()[None])
    side = {"pix2pix": 64, "mirnet": 64, "cyclegan": 256}.get(name)  # Which are slow.
    image = image[..., :side, :side]
    sound = model(image)
    for value in (torch.nan, torch.inf, -torch.inf):
        image[..., 40, 50] = value
        assert (model(image) - sound).abs().nan_to_num(1).median() < 0.02


@pytest.mark.parametrize("name", [name for name, method in methods().items() if method.recipes])
def test_a_model_with_nan_weights_does_not_return_black(name):
    model = gentle(name)
    for parameter in model.parameters():
        parameter.data.fill_(torch.nan)
    with pytest.raises(BenchkitError, match="NaN"):
        model(pictures(1, 40, 40))


@pytest.mark.parametrize("margin", [None, 0])
@pytest.mark.parametrize(
    ("gain", "offset", "message"), [(255, 0, "x / 255"), (2, -1, r"\(x \+ 1\) / 2"), (1, torch.inf, "infinity")]
)
def test_a_users_model_in_another_range_is_refused(margin, gain, offset, message):
    model = as_model(Scaled(gain, offset, margin), CPU)
    model.cpu_pixels = 1000
    with pytest.raises(BenchkitError, match=message):
        infer(model, pictures(1, 90, 70))


def test_an_overshoot_is_clamped():
    image = pictures(1, 90, 70)
    assert_close(infer(as_model(Scaled(1.5, -0.2, None), CPU), image).image, (image * 1.5 - 0.2).clamp(0, 1))


def test_enhance_writes_nothing_for_nan(cli, folders, users_module):
    users_module("import torch\nclass Net(torch.nn.Module):\n    def forward(self, x): return (x - 2).sqrt()")
    outcome = cli.attempt("enhance input/p00.png --out out --method mine:Net")
    assert (outcome.status, Path("out/p00.png").exists()) == (1, False) and "NaN" in outcome.err


@pytest.mark.parametrize("name", ["lut3d", "bilateralops"])
def test_eval_mode_has_the_gradients_of_the_plain_twin_of_any_order(name):
    model, image = gentle(name), pictures(1, 24, 24).requires_grad_()
    last = [*model.parameters()][-1]

    def gradients(run):
        twice = torch.autograd.grad(run(run(image)).sum(), last)
        [first] = torch.autograd.grad(run(image).square().sum(), image, create_graph=True)
        return *twice, *torch.autograd.grad(first.square().sum(), [image, last])

    with benchkit.ops.use_backend("reference"):
        expected = gradients(lambda each: model.plain(each)[0].clamp(0, 1))
        assert_close(gradients(model), expected, atol=1e-2, rtol=1e-2)
