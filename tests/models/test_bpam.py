from pathlib import Path

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.errors import BenchkitError, TooLarge, UsageError
from benchkit.models.architectures import bpam
from benchkit.models.catalog import count_parameters, methods
from benchkit.models.infer import check_size
from benchkit.models.parts import vgg
from benchkit.training.augment import random_window
from benchkit.training.losses import LOSSES
from benchkit.training.recipe import Augment
from tests.models.perturbed import perturbed
from tests.models.seeded_vgg import use_seeded_vgg
from tests.pictures import pictures, write_pairs


@pytest.fixture
def released(shared):
    return next(shared.glob("mirror/*/LabShuHangGU/BPAM/*/pretrained/FiveK_retouching.pth"))


@pytest.mark.parametrize(("pointwise", "thumbnail"), [(False, None), (True, None), (True, 16)])
@pytest.mark.parametrize("size", [(1, 1), (3, 40), (70, 45)])
def test_tiles_and_bands_give_what_the_whole_picture_does(monkeypatch, pointwise, thumbnail, size):
    model = perturbed("bpam", pointwise=pointwise, thumbnail=thumbnail)
    image = pictures(2, 70, 45)[..., : size[0], : size[1]]
    for parameter in model.guides.parameters():
        parameter.data *= 3  # Or the farthest pixels would count for nothing.
    model.heads[1].bias.data += 0.1 * torch.randn_like(model.heads[1].bias)
    with ops.use_backend("reference"):
        expected = model.plain(image)[0].clamp(0, 1)
    monkeypatch.setattr(bpam, "CPU_TILE", 24)
    monkeypatch.setattr(bpam, "BAND_VALUES", 1)
    assert_close(model(image), expected, atol=1e-5, rtol=0)


@torch.no_grad()
def test_the_guides_never_see_more_than_a_tile(monkeypatch):
    monkeypatch.setattr(bpam, "CPU_TILE", 32)
    model, sides = perturbed("bpam", pointwise=False), []
    model.guides[1].register_forward_pre_hook(lambda _, maps: sides.extend(maps[0].shape[2:]))
    model(pictures(1, 96, 96))
    assert (len(sides), max(sides)) == (2 * 9, 32 + 2 * 8)


@pytest.mark.parametrize("size", [(37, 53), (333, 500)])
@torch.no_grad()
def test_the_fast_recipe_trains_on_the_grids_that_the_whole_photo_gets(size):
    model, photo, side = perturbed("bpam"), pictures(1, *size), methods()["bpam"].recipes["fast"]["augment"]["resize"]
    assert_close(model.plan_for(photo), model.plan_for(ops.resize(photo, (side, side))))


def test_a_thumbnail_has_no_black_border():
    assert_close(perturbed("bpam").look(torch.ones(1, 3, 37, 53)), torch.ones(1, 3, 8, 8))


def test_only_growing_grids_limit_the_size():
    check_size(perturbed("bpam"), 10_000, 10_000)
    with pytest.raises(TooLarge, match="26 megapixels"):
        check_size(perturbed("bpam", thumbnail=None), 10_000, 10_000)


@pytest.mark.parametrize(("settings", "cause"), [({"thumbnail": 20}, "multiple of 8"), ({"stride": 8}, "no stride")])
def test_settings_that_do_not_suit_a_thumbnail_are_refused(settings, cause):
    with pytest.raises(UsageError, match=cause):
        perturbed("bpam", **settings)


def test_an_identity_start_changes_little():
    image = pictures(1, 32, 48)
    assert (benchkit.load("bpam", identity_start=True)(image) - image).abs().mean() < 0.03


def test_the_authors_file_is_known_by_its_path_and_when_saved_again(released):
    torch.save({"params": torch.load(released, map_location="cpu")}, "net_g.pth")
    for path in (released, "net_g.pth"):
        assert benchkit.load("bpam", path).loaded_from.release == "fivek"


def test_the_authors_pointwise_guides_load_with_a_word_on_their_stride(released, capsys):
    state = {key: each for key, each in torch.load(released, map_location="cpu").items() if "guide_net" not in key}
    for name, inputs in (("context1", 3), ("context2", 8)):
        for index, layer in ((0, torch.nn.Conv2d(inputs, 16, 1)), (2, torch.nn.Conv2d(16, inputs + 1, 1))):
            state |= layer.state_dict(prefix=f"mlp.{name}.guide_net.{index}.")
    torch.save(state, "theirs.pth")
    model = benchkit.load("bpam", "theirs.pth", stride=8)
    assert count_parameters(model) == 611_557 and "stride" in capsys.readouterr().err
    assert model.plan_for(pictures(1, 135, 260))[0].shape[1:3] == (4, 8)


@pytest.mark.slow
def test_the_paper_recipe_fine_tunes_the_authors_file(cli, released, tmp_path, monkeypatch):
    use_seeded_vgg(vgg.VGG19, tmp_path, monkeypatch)
    write_pairs(Path(), 3)
    prepare_pairs("own", Path("input"), Path("target"), test_fraction=0.3)
    cli("run --method bpam --dataset own --metric psnr --set epochs=1 --init", released)
    [folder] = Path("runs").glob("bpam-*")
    before, after = (benchkit.load("bpam", each).heads[0].weight for each in (released, folder))
    assert 0 < (after - before).abs().max() < 2e-3


def test_the_ssim_loss_is_one_minus_scikit_images():
    output, target = pictures(2, 20, 30).double()
    options = {"data_range": 1, "channel_axis": 0, "gaussian_weights": True, "use_sample_covariance": False}
    expected = 1 - structural_similarity(output.numpy(), target.numpy(), **options)
    assert LOSSES["ssim"](output[None], target[None]).item() == pytest.approx(expected, abs=1e-9)
    assert torch.autograd.gradcheck(LOSSES["ssim"], (output[None].requires_grad_(), target[None]), fast_mode=True)
    with pytest.raises(BenchkitError, match="needs 11 pixels a side"):
        LOSSES["ssim"](output[None, :, :10], target[None, :, :10])


def test_content_and_style_equal_a_direct_form(tmp_path, monkeypatch):
    use_seeded_vgg(vgg.VGG19, tmp_path, monkeypatch)
    both, expected = pictures(4, 32, 40), 0
    for stage, share in enumerate([0.1, 0.1, 1, 1, 1], 1):
        [maps] = vgg.features(vgg.VGG19, both, [f"conv{stage}_1"])
        grams = torch.einsum("bchw,bdhw->bcd", maps, maps) / maps.shape[1:].numel()
        expected += share * (0.01 * (maps[:2] - maps[2:]).abs().mean() + 0.001 * (grams[:2] - grams[2:]).abs().mean())
    assert_close(0.01 * LOSSES["content_style"](both[:2], both[2:]), expected, atol=0, rtol=1e-5)


def test_square_crops_take_a_share_of_the_short_side():
    rng, settings = np.random.default_rng(0), Augment(crop=0.6, square=True)
    windows = [random_window(torch.empty(3, 15, 10), settings, rng) for _ in range(200)]
    assert {(rows.length, columns.length) for rows, columns in windows} == {(side, side) for side in range(6, 11)}
    assert max(rows.start + rows.length for rows, _ in windows) == 15
