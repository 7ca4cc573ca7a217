"""Each baseline's fast form against a direct one."""

import numpy as np
import pytest
import torch
from torch.profiler import profile
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.errors import BenchkitError
from benchkit.models.architectures import csrnet
from benchkit.models.architectures.adaint import SIZE
from benchkit.models.architectures.pix2pix import patch_critic
from benchkit.ops.pieces import places_of
from tests.models.perturbed import perturbed
from tests.pictures import pictures


@pytest.mark.parametrize("spread", [0, 1, 2])
@torch.no_grad()
def test_adaints_nodes_lie_at_its_intervals(spread):
    model, image = benchkit.load("adaint", head_gain=0), 1.2 * torch.rand(1, 3, 20, 50) - 0.1
    intervals = model.intervals.bias.normal_().mul_(spread).view(3, -1).softmax(1)
    for before, after, widths in zip(image[0], model(image)[0], intervals, strict=True):
        nodes = np.append(0, widths.double().cumsum(0).numpy())
        expected = np.interp(before.numpy(), nodes, np.linspace(0, 1, SIZE))
        assert_close(after.double(), torch.tensor(expected), atol=2e-4, rtol=0)


@pytest.mark.parametrize("height", [5, 31, 32, 33, 36, 37, 41, 100])
@torch.no_grad()
def test_csrnets_summary_in_bands_is_that_of_the_whole(monkeypatch, height):
    monkeypatch.setattr(csrnet, "BAND_PIXELS", 1)
    model, image = benchkit.load("csrnet"), torch.rand(2, 3, height, 21)
    assert_close(model.summary(image), model.features(image).mean((2, 3)))


def test_csrnet_names_a_picture_that_is_too_small():
    with pytest.raises(BenchkitError, match="9×4 picture is too small"):
        benchkit.load("csrnet")(torch.rand(1, 3, 4, 9))


@pytest.mark.parametrize(("name", "settings"), [("upe", {}), ("hdrnet", {"illumination": True})])
def test_an_illumination_only_brightens(name, settings):
    model, image = perturbed(name, **settings), pictures(2, 30, 40)
    assert (model(image) >= image - 1e-6).all() and model(image).mean() > image.mean()


@pytest.mark.parametrize(("name", "settings"), [("upe", {}), ("hdrnet", {"illumination": True})])
def test_its_smoothness_forgives_the_inputs_own_edges(name, settings):
    model, flat = benchkit.load(name, **settings), torch.full((1, 3, 8, 8), 0.2)
    grid, edged = torch.zeros(1, 12, 1, 1, 8), flat * torch.tensor([1, 0.1]).repeat_interleave(4)
    grid[:, 3::4] = torch.tensor([0.9, 0.4]).repeat_interleave(4)
    on_edge, on_flat = (model.penalties(grid, image, image)["smoothness"] for image in (edged, flat))
    assert 0 < on_edge < on_flat / 1000


def test_a_patch_of_the_critic_is_70_pixels():
    image = torch.rand(1, 6, 160, 160, requires_grad=True)
    patch_critic().eval()(image)[0, 0, 9, 9].backward()
    assert image.grad.any(1).sum() == 70 * 70


def test_tone_mapping_compresses_the_base_and_keeps_detail_without_halos():
    texture = 1 + 0.05 * (-1) ** torch.arange(300)[:, None]
    image = (torch.tensor([0.08, 0.7]).repeat_interleave(200) * texture).expand(1, 3, -1, -1)
    output = benchkit.load("lut3d", head_gain=0, tone_mapping=0.5)(image)[0, 0]
    dark, bright = output[:, 20].mean(), output[:, -20].mean()
    assert (bright / dark).item() == pytest.approx(0.7 / 0.08 * (0.72 / 0.1) ** -0.5, rel=0.02)
    assert (output[100, 20] / output[101, 20]).item() == pytest.approx(1.05 / 0.95, abs=0.005)
    assert output[:, 198].mean() > 0.85 * dark and output[:, 201].mean() < 1.15 * bright


def test_one_lut_without_the_network_treats_all_photos_alike():
    model, images = perturbed("lut3d", luts=1, adaptive=False), pictures(2, 9, 9)
    assert [name for name, _ in model.named_parameters()] == ["luts"]
    assert_close(model(images), ops.apply_lut(images, model.luts[0], clamp=True))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("csrnet", {}),
        ("adaint", {}),
        ("hdrnet", {}),
        ("hdrnet", {"illumination": True}),
        ("upe", {}),
        ("lut3d", {"tone_mapping": 0.3}),
    ],
)
def test_inference_in_pieces_equals_the_plain_form(name, settings):
    model, image = perturbed(name, **settings), pictures(1, 700, 801)
    expected = model.edit(model.plan_for(image), image, places_of(image)).clamp(0, 1)
    assert_close(model(image), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["csrnet", "adaint", "hdrnet", "upe"])
@pytest.mark.slow
def test_only_the_output_is_full_size(name):
    model, image = benchkit.load(name), torch.rand(1, 3, 1600, 2000)
    with profile(profile_memory=True) as memory:
        output = model(image)
    assert [size for event in memory.events() if (size := event.self_cpu_memory_usage) > image.nbytes / 2] == [
        output.nbytes
    ]
