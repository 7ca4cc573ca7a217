"""What holds for every method in the catalogue."""

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.models.catalog import count_parameters, methods
from benchkit.models.weights import save_weights
from benchkit.records.runs import Provenance
from benchkit.training.loop import train
from benchkit.training.objective import Setup
from benchkit.training.phases import plan_phases
from benchkit.training.resolve import resolve_recipe
from benchkit.training.state import Progress
from tests.models.perturbed import AGENTS, light, perturbed
from tests.pictures import pictures, sample_photo, write_png

PARAMETERS = {
    "lut3d": 593_516,
    "bilateralops": 69_012,
    "neurop": 28_108,
    "csrnet": 36_489,
    "adaint": 619_724,
    "seplut": 119_791,
    "sablut": 463_791,
    "svdlut": 160_478,
    "hdrnet": 482_080,
    "upe": 998_816,
    "dpe": 3_335_395,
    "cyclegan": 11_378_179,
    "mirnet": 31_787_419,
    "pix2pix": 11_383_427,
    "bpam": 623_909,
    "llflut": 716_277,
    "identity": 0,
    "auto": 0,
}
LEARNED = [name for name, method in methods().items() if method.recipes]
BY_GRADIENT = [name for name in LEARNED if name not in AGENTS]


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_count(name):
    with torch.device("meta"):
        assert count_parameters(benchkit.load(name)) == PARAMETERS[name]


@pytest.mark.parametrize("name", methods())
@pytest.mark.parametrize("size", [(5, 7), (37, 53), (101, 66)])
@torch.no_grad()
@pytest.mark.slow
def test_a_batch_equals_its_images_one_at_a_time(name, size):
    model, batch = perturbed(name), pictures(3, *size)
    output = model(batch)
    assert output.shape == batch.shape
    assert 0 <= output.min() < output.max() <= 1
    assert_close(output, torch.cat([model(image[None]) for image in batch]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", LEARNED)
@torch.no_grad()
@pytest.mark.slow
def test_save_and_load(name):
    model, image = perturbed(name), pictures(1, 40, 50)
    save_weights(Path("saved.safetensors"), model, Provenance(method=name, model=light(name)))
    assert torch.equal(benchkit.load(name, "saved.safetensors")(image), model(image))


@pytest.mark.parametrize("name", BY_GRADIENT)
def test_every_parameter_has_a_finite_gradient(name):
    model = perturbed(name).train()
    model(pictures(2, 40, 50)).square().mean().backward()
    for key, parameter in model.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), key


@pytest.mark.parametrize("name", LEARNED)
def test_recipes_are_valid_and_paper_is_the_default(name):
    method = methods()[name]
    assert [resolve_recipe(method, recipe)[0] for recipe in (None, *method.recipes)][:3] == ["paper", "paper", "fast"]


@pytest.mark.parametrize("name", [name for name in BY_GRADIENT if name != "cyclegan"])  # It needs two photos.
@pytest.mark.slow
def test_the_fast_recipe_lowers_the_loss_on_a_darkened_photo(name):
    pixels = sample_photo()[:, :384:12, :384:12]
    write_png(Path("input/one.png"), pixels // 3)
    write_png(Path("target/one.png"), pixels)
    dataset, method = prepare_pairs("one", Path("input"), Path("target"), test_fraction=0), methods()[name]
    _, recipe = resolve_recipe(
        method, "fast", ["epochs=12", "operators=none", "augment.crop=1", "augment.brightness=0"]
    )
    model = method.build(recipe.model)
    phases = plan_phases(Setup(model, recipe, dataset, "test", torch.device("cpu")))
    train(phases, 0, Path("state.pt"), progress := Progress())
    [losses] = progress.curve.values()
    assert sum(losses[-3:]) / 3 < 0.85 * losses[0]
