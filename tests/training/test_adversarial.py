import copy
import shutil
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.imaging.files import read_image
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.ops import from_float, to_float
from benchkit.training import loop
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.conditional_gan import ConditionalGan
from benchkit.training.objectives.unpaired import Unpaired
from benchkit.training.recipe import Recipe
from benchkit.training.resolve import resolve_recipe
from tests.pictures import pictures, write_png

CPU = torch.device("cpu")
UNPAIRED = "run --method lut3d --recipe unpaired-fast --dataset tiny --set epochs=2"


@pytest.mark.parametrize("alternate", [False, True])
def test_the_critic_steps_after_its_model_and_each_follows_only_its_own_loss(tiny, alternate):
    recipe = Recipe(objective="conditional-gan", alternate=alternate, loss={"adversarial": 1, "l1": 1})
    gan = ConditionalGan(Setup(as_model(torch.nn.Conv2d(3, 3, 1), CPU), recipe, tiny, "test", CPU))
    before, (image, real) = copy.deepcopy(gan.networks), pictures(2, 32, 32).split(1)
    gan.step(Batch([(image, real)], 1, 0, 0))
    after, gan.networks = gan.networks, before

    judged = (after if alternate else before)["model"](image).detach()
    output = before["model"](image)
    losses = {
        "model": (output - real).abs().mean() + torch.nn.functional.softplus(-gan._rate(image, output)).mean(),
        "critic": gan.critics_loss(image, real, judged),
    }
    for name, loss in losses.items():
        expected = torch.autograd.grad(loss, list(before[name].parameters()))
        torch.testing.assert_close([each.grad for each in after[name].parameters()], expected)


def test_the_papers_recipes_alternate():
    recipes = [resolve_recipe(method, name) for method in methods().values() for name in method.recipes]
    able = [(name, recipe) for name, recipe in recipes if recipe.objective in ("unpaired", "conditional-gan")]
    assert len(able) >= 6 and all(recipe.alternate == ("fast" not in name) for name, recipe in able)


def test_the_critic_is_the_unpaired_predictor_with_one_output(tiny):
    recipe = Recipe(loss={"adversarial": 1})
    critic = Unpaired(Setup(benchkit.load("lut3d"), recipe, tiny, "test", CPU)).critic
    predictor = benchkit.load("lut3d", unpaired=True, luts=1)
    assert [p.shape for p in critic.parameters()] == [p.shape for p in predictor.parameters()][1:]


@pytest.mark.slow
def test_the_gradient_penalty_draws_the_critics_slope_to_one(tiny):
    model, recipe = (
        benchkit.load("lut3d"),
        Recipe(model={"pooled": 64}, loss={"adversarial": 1, "gradient_penalty": 10}),
    )
    objective, images = Unpaired(Setup(model, recipe, tiny, "test", CPU)), pictures(2, 64, 64)
    optimizer = torch.optim.Adam(objective.critic.parameters(), 2e-4)

    def slope():
        [gradient] = torch.autograd.grad(objective._rate(probe := images.clone().requires_grad_()).sum(), probe)
        return gradient.flatten(1).norm(dim=1).mean().item()

    assert slope() < 0.5
    for _ in range(60):
        optimizer.zero_grad()
        objective.critics_loss(images, images, images).backward()
        optimizer.step()
    assert slope() == pytest.approx(1, abs=0.15)


def test_unpaired_training_never_sees_both_sides_of_a_pair(cli, tiny):
    inputs, targets = tiny.unpaired("test")
    for pair in tiny.divide("test")[0]:
        assert (pair.input in inputs) != (pair.target in targets)
        (tiny.folder / (pair.target if pair.input in inputs else pair.input).path).unlink()
    assert cli.json(UNPAIRED)["ranked"]


def test_unrelated_folders_train_a_look(cli, folders):
    shutil.move("target/p00.png", "target/another.png")
    cli("prepare unpaired --name tiny --input input --target target")
    result = cli.json(f"{UNPAIRED} --set epochs=12")
    image = pictures(1, 40, 40) / 2
    assert result["mean"] is None and benchkit.load("lut3d", result["path"])(image).mean() > 1.1 * image.mean()
    assert "--recipe unpaired" in cli.error("run --method lut3d --dataset tiny")


@pytest.mark.parametrize(
    ("objective", "command"),
    [
        (Unpaired, UNPAIRED),
        (ConditionalGan, "run --method hdrnet --dataset tiny --recipe gan.toml"),
    ],
)
def test_the_critic_resumes_too(cli, tiny, monkeypatch, objective, command):
    Path("gan.toml").write_text("objective='conditional-gan'\nepochs=2\nloss={adversarial=1,l1=1}\naugment.patch=24")
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    calls, loss = [], objective.step

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(objective, "step", interrupted_once)
    assert cli.attempt(command).status == 130
    folders = (cli.json(command, *more)["path"] for more in ([], ["--runs", "elsewhere"]))
    assert len({Path(folder, "weights.safetensors").read_bytes() for folder in folders}) == 1


@pytest.mark.parametrize("recipe", [name for name in methods()["lut3d"].recipes if "xyz" in name])
def test_the_imaging_pipeline_trains_on_16_bits(cli, folders, recipe):
    for path in Path("input").iterdir():
        write_png(path, from_float(to_float(read_image(path)), torch.uint16))
    cli("prepare pairs --name raw --input input --target target --input-encoding xyz")
    result = cli.json(f"run --method lut3d --dataset raw --recipe {recipe} --set epochs=1")
    assert result["conversion"] is None and benchkit.load("lut3d", result["path"]).input_kind.encoding == "xyz"
