import shutil
from pathlib import Path

import pytest
import torch

import benchkit
from benchkit.imaging.files import read_image, write_png
from benchkit.models.catalog import methods
from benchkit.ops import from_float, to_float
from benchkit.training import loop
from benchkit.training.conditional_gan import ConditionalGan
from benchkit.training.objective import Setup, contest, frozen
from benchkit.training.recipe import Recipe
from benchkit.training.unpaired import Unpaired
from tests.pictures import pictures

UNPAIRED = "run --method lut3d --recipe unpaired-fast --dataset tiny --set epochs=2"


def test_model_and_critic_each_get_only_their_own_gradient():
    model, critic = torch.nn.Linear(1, 1, bias=False), torch.nn.Linear(1, 1, bias=False)
    output = model(torch.ones(1))
    with frozen(critic):
        models_loss = -critic(output)
    loss = contest(models_loss, 3 * critic(output.detach()))
    loss.backward()
    assert (loss, model.weight.grad, critic.weight.grad) == (models_loss, -critic.weight, 3 * model.weight)


def test_the_critic_is_the_unpaired_predictor_with_one_output(tiny):
    recipe = Recipe(loss={"adversarial": 1})
    critic = Unpaired(Setup(benchkit.load("lut3d"), recipe, tiny, "test", torch.device("cpu"))).critic
    predictor = benchkit.load("lut3d", unpaired=True, luts=1)
    assert [p.shape for p in critic.parameters()] == [p.shape for p in predictor.parameters()][1:]


def test_the_gradient_penalty_draws_the_critics_slope_to_one(tiny):
    model, recipe = torch.nn.Identity(), Recipe(model={"pooled": 64}, loss={"adversarial": 1, "gradient_penalty": 10})
    objective, images = Unpaired(Setup(model, recipe, tiny, "test", torch.device("cpu"))), pictures(2, 64, 64)
    optimizer = torch.optim.Adam(objective.critic.parameters(), 2e-4)

    def slope():
        [gradient] = torch.autograd.grad(objective._rate(probe := images.clone().requires_grad_()).sum(), probe)
        return gradient.flatten(1).norm(dim=1).mean().item()

    assert slope() < 0.5
    for _ in range(60):
        optimizer.zero_grad()
        objective.loss(images, images).backward()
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
    calls, loss = [], objective.loss

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(objective, "loss", interrupted_once)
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
