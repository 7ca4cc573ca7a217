"""What the tests of every method, and of released weights, leave to llflut's own."""

import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.download.files import fetch
from benchkit.metrics.perceptual import vgg_lpips
from benchkit.models.catalog import count_parameters, methods
from benchkit.models.parts import vgg, window_transformer
from benchkit.models.parts.window_transformer import corner, padded_side
from benchkit.training.optimizer import make_rate
from benchkit.training.resolve import resolve_recipe
from tests.models.perturbed import perturbed, with_own_weights
from tests.models.seeded_vgg import use_seeded_vgg
from tests.pictures import pictures


@pytest.fixture(scope="module")
def model():
    """The published layers, narrowed."""
    torch.manual_seed(0)
    return perturbed("llflut", pooled=None)


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (2, 3), (16, 1), (17, 40)])
@torch.no_grad()
def test_any_size_gives_each_image_what_the_twins_give_it_alone(model, size):
    batch = torch.rand(2, 3, *size)
    with ops.use_backend("reference"):
        expected = torch.cat([model(image[None]) for image in batch])
    assert_close(model(batch), expected, atol=1e-4, rtol=0)


def test_bands_change_no_result(model, monkeypatch):
    monkeypatch.setattr(window_transformer, "BAND", 100)
    for network, given in ((model.predictor, pictures(1, 37, 33)), (model.coarsest, torch.rand(1, 10, 19, 4000))):
        assert_close(torch.no_grad()(network)(given), network(given))


def test_the_features_are_padded_as_the_authors_pad_them():
    for height in range(1, 45):
        for width in range(height, 3 * height):
            scale = max(1, 32 / height)
            expected = [8 * math.ceil(round(side * scale) / 8) for side in (height, width)]
            assert [padded_side(height, width), padded_side(width, height)] == expected


@torch.no_grad()
def test_a_thin_picture_is_spared_padding_that_no_result_depends_on(model, monkeypatch):
    for look in (torch.rand(1, 3, 1, 6), torch.rand(1, 3, 65, 9)):
        found = model.predictor(look)
        with monkeypatch.context() as patch:
            patch.setattr(window_transformer, "REACH", 1000)
            assert_close(found, model.predictor(look))
    assert padded_side(1000, 1) == 1096


def test_the_head_sees_a_corner_that_goes_on_in_a_mirror_or_as_zeros():
    maps = torch.rand(1, 2, 5, 11)
    assert_close(corner(maps), maps[:, :, [0, 1, 2, 3, 4, 3, 2, 1], :8])
    assert_close(corner(maps[..., :4]), F.pad(maps[..., :4], (0, 4, 0, 3)))


@pytest.mark.parametrize(
    ("name", "steps", "starts", "lengths"),
    [
        ("paper", 1350, (0, 180, 360, 540), (180, 360, 540, 720)),
        ("hdrplus", 675, (0, 135, 270, 405), (135, 270, 405, 540)),
    ],
)
def test_the_rate_restarts_as_the_authors_does(name, steps, starts, lengths):
    """Steps are in thousands."""
    rate = make_rate(resolve_recipe(methods()["llflut"], name)[1])
    for step in torch.arange(0.5, steps, 7).tolist():
        start, length = max(each for each in zip(starts, lengths, strict=True) if each[0] <= step)
        expected = 1e-7 + ((1e-4 if start else 2e-4) - 1e-7) * (1 + math.cos(math.pi * (step - start) / length)) / 2
        assert rate("luts", 0, step / steps) == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_a_file_of_the_authors_with_six_levels_loads_and_is_fine_tuned(shared, cli, tiny):
    [file] = methods()["llflut"].weights["hdrplus"].files
    state = torch.load(fetch(file.url, file.sha256), map_location="cpu")
    finest = {key: each for key, each in state.items() if "high_freq_blocks.1." in key}
    state |= {key.replace("blocks.1.", f"blocks.{n}."): each for key, each in finest.items() for n in (2, 3, 4)}
    torch.save(state, "4k.pth")
    assert count_parameters(benchkit.load("llflut", "4k.pth")) == 717_339
    tuned = cli.json("run --method llflut --init 4k.pth --dataset tiny --recipe fast --set epochs=1 --metric psnr")
    assert benchkit.load(tuned["path"]).levels == 6


def test_onnx_is_refused_at_once(cli):
    assert "cannot be written as ONNX, as" in cli.error(f"export onnx --out model.onnx {with_own_weights('llflut')}")


@pytest.mark.slow
def test_lpips_on_vgg_is_the_packages(monkeypatch):
    import lpips

    state = use_seeded_vgg(vgg.VGG16, Path.cwd(), monkeypatch, widths=vgg.WIDTHS)
    monkeypatch.setattr("torchvision.models.vgg16", lambda **_: stand_in_for_torchvision(state))
    output, target = pictures(4, 20, 27).chunk(2)
    output[..., :9] = 0
    expected = lpips.LPIPS(net="vgg", verbose=False)(output, target, normalize=True).mean()
    assert_close(found := vgg_lpips(output.requires_grad_(), target), expected)
    assert torch.autograd.grad(found, output)[0].isfinite().all()


def stand_in_for_torchvision(state):
    from torchvision.models.vgg import cfgs, make_layers

    network = torch.nn.ModuleDict({"features": make_layers(cfgs["D"])})
    network.load_state_dict(state, strict=False)
    return network
