"""The one way to a result, for our models and through the adapter."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import benchkit
from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import convert
from benchkit.imaging.input_kind import InputKind
from benchkit.models.adapter import as_model
from benchkit.models.architectures.lut3d import Lut3D
from benchkit.models.catalog import methods
from benchkit.models.infer import infer
from benchkit.ops import from_float, to_float
from tests.models.perturbed import light, perturbed
from tests.pictures import pictures

CPU = torch.device("cpu")


class Strided(nn.Module):
    """Fails on its skip connection unless both sides are multiples of `stride`."""

    def __init__(self, stride, **traits):
        super().__init__()
        self.down, self.up = nn.Conv2d(3, 4, stride, stride), nn.ConvTranspose2d(4, 3, stride, stride)
        self.mix = nn.Conv2d(4, 4, 3, padding=1)
        vars(self).update(traits)

    def forward(self, image):
        return image + 0.2 * self.up(self.mix(self.down(image)))


@pytest.mark.parametrize("stride", [1, 2, 4, 32, 256])
def test_the_multiple_that_a_module_needs_is_found(stride):
    assert as_model(Strided(stride), CPU).size_multiple == stride


@given(stride=st.integers(1, 7), height=st.integers(1, 150), width=st.integers(1, 20), pixels=st.integers(1, 500))
@torch.no_grad()
def test_padding_and_tiling_give_the_result_of_the_padded_whole(stride, height, width, pixels):
    module, image = (
        Strided(stride, size_multiple=stride, tile_margin=stride, least_size=9),
        torch.rand(2, 3, height, width),
    )
    below, beside = (math.ceil(max(side, 9) / stride) * stride - side for side in (height, width))
    expected = module(F.pad(image, (0, beside, 0, below), mode="replicate"))[..., :height, :width]
    model = as_model(module, CPU)
    model.cpu_pixels = pixels
    assert_close(infer(model, image).image, expected.clamp(0, 1))
    assert_close(model.plain(image)[0], expected)


def test_the_trials_leave_the_module_and_the_generators_as_they_were():
    class Calibrating(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale, self.layer = None, nn.utils.weight_norm(nn.Conv2d(3, 3, 1))

        def forward(self, image):
            self.scale = self.scale or torch.rand(()) / image.std()
            return self.layer(F.pixel_shuffle(F.pixel_unshuffle(image, 2), 2)) * self.scale

    with pytest.warns(FutureWarning):
        module = Calibrating()
    before = torch.get_rng_state()
    assert as_model(module, CPU).size_multiple == 2
    assert module.scale is None and torch.equal(torch.get_rng_state(), before)


def test_a_module_that_states_its_margin_gets_bands():
    heights, model = [], as_model(Strided(4, tile_margin=4), CPU)
    model.module.register_forward_pre_hook(lambda _, given: heights.append(given[0].shape[2]))
    infer(model, torch.rand(1, 3, 2100, 1024))
    assert heights == [1024 + 4, 4 + 1024 + 4, 4 + 52]


@pytest.mark.parametrize("name", methods())
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@torch.no_grad()
def test_inference_equals_the_plain_twin_after_converting(name, dtype):
    dark, image = InputKind(encoding="prophoto", exposure=-1.5), from_float(pictures(2, 37, 53), dtype)
    model = as_model(perturbed(name), CPU, dark)
    model.cpu_pixels = 500
    expected = model.plain(convert(to_float(image), InputKind(), dark))[0].clamp(0, 1)
    gaps = (to_float(infer(model, image, InputKind()).image) - expected).abs()
    assert (gaps.mean() if name == "uie" else gaps.max()) <= 5e-4  # Its editor rounds to 8 bits, which flips a few.


@pytest.mark.parametrize("name", [name for name, method in methods().items() if method.recipes])
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_nan_is_refused_rather_than_turned_black(name, dtype):
    model = benchkit.load(name, **light(name))
    for parameter in model.parameters():
        parameter.data.fill_(math.nan)
    with pytest.raises(BenchkitError, match="holds NaN"):
        infer(model, from_float(pictures(1, 20, 30), dtype))


@pytest.mark.parametrize("margin", [None, 0])
def test_one_nan_from_a_users_module_is_refused(margin):
    module, image = nn.Threshold(0.01, math.nan), torch.full((1, 3, 20, 30), 0.5)
    module.tile_margin, image[0, 1, 19, 29] = margin, 0
    with pytest.raises(BenchkitError, match="holds NaN"):
        infer(as_model(module, CPU), image)


def test_a_subclass_of_ours_keeps_its_own_forward():
    class Inverted(Lut3D):
        def forward(self, image):
            return 1 - super().forward(image)

    model, image = as_model(Inverted(head_gain=0), CPU), pictures(1, 20, 30)
    assert_close(infer(model, image).image, 1 - image)
    assert not model.is_global


@pytest.mark.parametrize("traits", [{"size_multiple": 0}, {"tile_margin": -1}, {"is_global": "no"}])
def test_a_wrong_trait_is_named(traits):
    with pytest.raises(BenchkitError, match=f"Strided: {next(iter(traits))} = "):
        as_model(Strided(1, **traits), CPU)


def test_a_picture_past_the_stated_size_is_refused():
    model = benchkit.load("auto")
    model.most_pixels = 20 * 30
    assert model(pictures(2, 20, 30)).shape == (2, 3, 20, 30)
    with pytest.raises(BenchkitError, match="31×20 is more than"):
        model(pictures(1, 20, 31))
