"""upe, dpe, cyclegan and mirnet, against their authors' code and from their authors' files."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import benchkit
from benchkit.errors import TooLarge
from benchkit.imaging.files import read_image
from benchkit.models.architectures.dpe import framed
from benchkit.models.architectures.pix2pix import patch_critic
from benchkit.models.catalog import methods
from benchkit.models.infer import check_size, infer
from benchkit.ops import resize, to_float
from benchkit.ops.pieces import places_of
from benchkit.training.losses import LOSSES
from tests.models import authors
from tests.models.perturbed import light

DEMO = "netG-999_var_scope/netG-999_var_scopeA/netG-999_"


def picture(shared, entry, role="input"):
    height, width = entry.get("crop", (None, None))
    return to_float(read_image(shared / "golden" / entry[role]))[None, :, :height, :width]


def check(shared, entry, output):
    expected = torch.from_numpy(np.load(shared / "golden" / entry["output"]))
    assert_close(output[0, :, ::5, ::5].clamp(0, 1), expected, atol=entry["tolerance"], rtol=0)


@pytest.fixture
def upes_file(shared):
    return authors.write_data_file(Path(), authors.layout(shared, "upe"))


@torch.no_grad()
@pytest.mark.slow
def test_upe_is_its_authors(shared, upes_file):
    model = benchkit.load("upe", upes_file)
    for entry in authors.entries(shared, "upe"):
        image = picture(shared, entry)
        output, grid = model.train().plain(image)
        check(shared, entry, output if "losses" in entry else model.sliced(grid, image, places_of(image)))
    target = picture(shared, entry, "target")
    terms = {name: LOSSES[name](output, target) for name in ("l2", "cosine")} | model.penalties(grid, image, output)
    total = sum(weight * terms[name] for name, weight in methods()["upe"].recipes["paper"]["loss"].items())
    found = {"mse": terms.pop("l2"), "total": total} | terms
    assert {name: each.item() for name, each in found.items()} == pytest.approx(entry["losses"], abs=1e-4)


@pytest.mark.slow
def test_dpe_is_its_authors(shared):
    """Their weights take B, G, R, and the golden gave them R, G, B."""
    state = {DEMO + name: each for name, each in authors.filled(authors.layout(shared, "dpe")).items()}
    torch.save(state | {name.replace("scopeA", "scopeB"): each + 1 for name, each in state.items()}, "theirs.pt")
    model = benchkit.load("dpe", "theirs.pt")
    for entry in authors.entries(shared, "dpe"):
        output, plan = infer(model, picture(shared, entry).flip(1))
        check(shared, entry, output.flip(1))
        assert plan.flatten()[:4].tolist() == pytest.approx(entry["global_start"], abs=entry["tolerance"])


@pytest.mark.slow
@torch.no_grad()
def test_cyclegan_and_its_critic_are_their_authors(shared):
    torch.save(authors.filled(authors.layout(shared, "cyclegan")), "latest_net_G_A.pth")
    [entry] = authors.entries(shared, "cyclegan")
    image, critic = picture(shared, entry), patch_critic(3, norm=nn.InstanceNorm2d)
    check(shared, entry, benchkit.load("cyclegan", "latest_net_G_A.pth")(image))
    theirs = authors.filled(authors.layout(shared, "cyclegan-critic"))
    critic.load_state_dict({name.removeprefix("model."): each for name, each in theirs.items()})
    verdict, expected = critic(image * 2 - 1)[0, 0], entry["critic"]
    assert [*verdict.shape] == expected["shape"]
    found = [verdict.mean().item(), *verdict[0, :4].tolist()]
    assert found == pytest.approx([expected["mean"], *expected["first_row_start"]], abs=entry["tolerance"])


@pytest.mark.slow
def test_mirnet_is_its_authors(shared):
    state = {f"module.{name}": each for name, each in authors.filled(authors.layout(shared, "mirnet")).items()}
    torch.save({"epoch": 60, "state_dict": state}, "model_fivek.pth")
    [entry] = authors.entries(shared, "mirnet")
    check(shared, entry, benchkit.load("mirnet", "model_fivek.pth")(picture(shared, entry)))


@pytest.mark.parametrize(("name", "settings"), [("dpe", {"side": 64, "width": 2}), ("pix2pix", {"width": 4})])
def test_bands_join_into_the_whole_and_their_margin_is_all_that_a_band_sees(name, settings):
    model, image = benchkit.load(name, **settings), torch.rand(1, 3, 733, 21)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d):
            layer.reset_parameters()
    model.cpu_pixels, pixels = 1, torch.rand(1, 3, 240, 16, requires_grad=True)
    assert_close(infer(model, image, clamp=False).image, model.plain(image)[0])
    model.edit(model.plan_for(image), pixels, places_of(pixels))[:, :, 112:128].sum().backward()
    first, *_, last = pixels.grad.any((0, 1, 3)).nonzero().flatten().tolist()
    assert model.tile_margin - 8 <= max(112 - first, last - 127) <= model.tile_margin


@pytest.mark.parametrize("name", ["cyclegan", "mirnet"])
def test_what_cannot_be_tiled_takes_full_hd_and_refuses_12_megapixels(name):
    with torch.device("meta"):
        for model in (benchkit.load(name), benchkit.load(name, **light(name))):
            check_size(model, 1080, 1920)
            with pytest.raises(TooLarge):
                infer(model, torch.empty(1, 3, 3000, 4000))


@pytest.mark.parametrize(
    ("size", "kept"), [((5, 7), (5, 7)), ((64, 20), (64, 20)), ((96, 128), (48, 64)), ((1, 300), (1, 64))]
)
def test_dpe_looks_at_a_mirrored_square(size, kept):
    image = torch.rand(1, 3, *size)
    expected = np.pad(resize(image, kept), [(0, 0), (0, 0), *((0, 64 - side) for side in kept)], "symmetric")
    assert_close(framed(image, 64), torch.from_numpy(expected))


def test_the_authors_weights_are_never_ranked(cli, upes_file, tiny):
    run = "run --method upe --dataset tiny --metric psnr"
    tune = f"{run} --recipe fast --set epochs=1 --set augment.resize=16 --init {upes_file}"
    benchkit.save(benchkit.load("upe", upes_file), "again.safetensors", "upe", trained_on="tiny")
    for command in (f"{run} --weights {upes_file}", tune):
        assert not cli.json(command)["ranked"]
        assert "record other training pairs" in cli.error(f"{command} --trained-on fivek", status=2)
    assert not cli.json(f"{run} --weights again.safetensors")["ranked"]
