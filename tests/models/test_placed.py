"""SABLUT and SVDLUT, and the start and regularisers of SepLUT, against their definitions."""

from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.errors import UsageError
from benchkit.imaging.matrices import import_colour
from benchkit.models.architectures.lut3d import lattice_penalties
from tests.models.perturbed import perturbed
from tests.pictures import pictures, read_codes, sample_photo, write_png

both = pytest.mark.parametrize("name", ["sablut", "svdlut"])


def sampled(table, *coordinates):
    """A plane or a cube at (h, w) coordinates, in the order of its axes."""
    at = torch.stack(coordinates[::-1], -1) * 2 - 1
    return F.grid_sample(table[None, None], at[(None,) * (table.ndim - 1)], align_corners=True).view_as(coordinates[0])


def sablut_unfolded(model, code, pixels, q, p):
    grids = model.grids(code)[1][0].flatten(0, 1)
    sliced = [sampled(grid, pixels[j // 2], q, p) for j, grid in enumerate(grids)]
    mixed = model.mix(torch.stack([*sliced, *pixels], -1)).permute(2, 0, 1)
    return ops.apply_lut(mixed[None], model.luts(code)[1], interpolation="tetrahedral")[0]


def svdlut_unfolded(model, code, pixels, q, p):
    factors, a, grids, e = (bank(code)[1][0] for bank in (model.luts, model.lut_gains, model.grids, model.grid_gains))
    (r, g, b), output = pixels, []
    for c, v in enumerate(pixels):
        total = a[c, 3]
        for k, at in enumerate([(g, r), (b, r), (b, g)]):
            left, scales, right = factors[c, k].split([264, 8, 264])
            total = total + a[c, k] * sampled(left.view(33, 8) @ scales.diag() @ right.view(8, 33), *at)
        for j in (2 * c, 2 * c + 1):
            row, t = e[j // 3], j % 3
            planes = zip(row[3 * t :], grids[c, j % 2], [(q, p), (v, p), (v, q)], strict=False)
            total = total + row[9 + t] + sum(gain * sampled(plane, *at) for gain, plane, at in planes)
        output.append(total)
    return torch.stack(output)


@both
@pytest.mark.parametrize("true_positions", [False, True])
@pytest.mark.parametrize("size", [(9, 70), (1, 5), (4, 1)])
def test_the_folded_pass_and_its_gradients_are_those_of_the_definition(name, true_positions, size):
    model = perturbed(name, identity_start=True, true_positions=true_positions, pooled=64)
    image, mode = 0.1 + 0.8 * torch.rand(1, 3, *size), None if true_positions else "floor"
    q, p = torch.meshgrid(
        *(torch.arange(n).div(max(n - 1, 1), rounding_mode=mode).float() for n in size), indexing="ij"
    )
    unfolded = sablut_unfolded if name == "sablut" else svdlut_unfolded
    expected = unfolded(model, model.code(model.look(image)), image[0], q, p)[None]
    assert_close(model(image), expected.clamp(0, 1))
    gradients = (torch.autograd.grad(each.mean(), model.grids.basis) for each in (model.plain(image)[0], expected))
    assert_close(*gradients)


@pytest.mark.parametrize("name", ["seplut", "sablut", "svdlut"])
def test_the_identity_start(name):
    model, image = benchkit.load(name, identity_start=True, normalise=False), pictures(1, 20, 30)
    assert_close(model(image), image, atol=0.04, rtol=0)


def test_the_regularisers_are_taken_on_each_photos_own_blend():
    image = pictures(2, 8, 8)
    plan = (model := perturbed("sablut")).plan_for(image)
    (roughness, reversals), found = lattice_penalties(plan.luts), model.penalties(plan, image, image)
    assert_close(found, {"smoothness": roughness / 2 + plan.weights.square().mean(), "monotonicity": reversals / 2})


@both
def test_weights_are_refused_at_positions_that_they_never_learned(shared, name):
    with pytest.raises(UsageError, match="trained without true positions"):
        benchkit.load(name, "fivek", true_positions=True)
    torch.save(benchkit.load(name, true_positions=True).state_dict(), "bare.pth")
    with pytest.raises(UsageError, match="trained with true positions"):
        benchkit.load(name, "bare.pth")
    assert not benchkit.load(name, "bare.pth", true_positions=True).is_global


@both
def test_a_cube_holds_the_map_of_all_but_the_border(cli, shared, name):
    write_png(Path("photo.png"), sample_photo()[:, ::8, ::8])
    exported = cli.json(f"export cube --image photo.png --out look.cube --method {name} --weights fivek --tolerance 20")
    lut = torch.tensor(import_colour().read_LUT("look.cube").table).float().permute(3, 2, 1, 0)
    image = read_codes(Path("photo.png"))
    gaps = 255 * (ops.apply_lut(image, lut, clamp=True) - benchkit.load(name, "fivek")(image)).abs()
    assert gaps[..., :-1, :-1].max() <= exported["error"] + 0.01


def test_true_positions_are_not_global(cli, tiny):
    setting = "--method svdlut --set model.true_positions=true"
    assert "augment.pixels" in cli.error(f"run --dataset tiny --recipe fast {setting}", status=2)


@both
def test_training_on_sampled_pixels_leaves_no_seam_at_the_border(cli, tiny, name, monkeypatch):
    monkeypatch.setattr("benchkit.experiments.evaluate.usual_counts", lambda *_: {})
    run = cli.json(f"run --method {name} --dataset tiny --recipe fast --set epochs=3 --metric psnr")
    model, flat = benchkit.load(run["path"]), torch.full((1, 3, 3, 3), 0.3)
    assert model.grids.bias.any()
    assert_close(model(flat), model(flat)[..., :1, :1].expand_as(flat), atol=1e-4, rtol=0)
