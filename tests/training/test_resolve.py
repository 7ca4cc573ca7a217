from pathlib import Path

import pytest

from benchkit.errors import UsageError
from benchkit.models.catalog import find_method
from benchkit.training.recipe import Recipe
from benchkit.training.resolve import resolve_recipe


def resolve(name, *assignments):
    return resolve_recipe(find_method("lut3d"), name, assignments)[1]


def test_the_paper_recipe_is_the_papers():
    assert resolve(None).essentials() == {
        "epochs": 400,
        "batch_size": 1,
        "optimizer": {"lr": 1e-4},
        "loss": {"l2": 1, "smoothness": 1e-4, "monotonicity": 10},
        "augment": {"crop": 0.6, "flip": True, "brightness": 0.2, "saturation": 0.2},
    }


def test_settings_change_only_what_they_name():
    recipe = resolve("paper", "loss.smoothness=0", "optimizer.schedule=one-cycle", "augment.flip=False", "epochs = 3")
    assert (recipe.epochs, recipe.augment.flip, recipe.optimizer.schedule) == (3, False, "one-cycle")
    assert recipe.loss == {"l2": 1, "smoothness": 0, "monotonicity": 10}
    assert resolve("paper").loss["smoothness"] == 1e-4
    assert resolve("fast", "augment.pixels=none").augment.pixels is None


def test_a_file_stands_alone_unless_it_names_a_base():
    Path("alone.toml").write_bytes("\ufeffepochs = 3\r\n".encode())
    Path("based.toml").write_text('base = "fast"\nepochs = 3\n')
    assert resolve("alone.toml") == Recipe(epochs=3)
    assert resolve("based.toml") == resolve("fast", "epochs=3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fats"], "did you mean 'fast'"),
        (["missing.toml"], "does not exist"),
        (["fast", "epoch=3"], "did you mean 'epochs'"),
        (["fast", "lr=0.1"], "did you mean 'optimizer.lr'"),
        (["fast", "luts=2"], "did you mean 'model.luts'"),
        (["fast", "smoothness=0"], "did you mean 'loss.smoothness'"),
        (["fast", "augment.flpi=true"], "did you mean 'augment.flip'"),
        (["fast", "epochs"], "KEY=VALUE"),
        (["fast", "epochs=0"], "epochs = 0: input should be greater than 0"),
        (["fast", "optimizer.lr=nan"], "finite"),
        (["fast", "augment.resize=64"], "only one of"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(UsageError, match=message):
        resolve(*arguments)


def test_an_empty_file_is_not_taken_for_the_defaults():
    Path("empty.toml").touch()
    with pytest.raises(UsageError, match="holds no settings"):
        resolve_recipe(find_method("lut3d"), "empty.toml")


@pytest.mark.parametrize("method", ["lut3d", "mine:Net"])
@pytest.mark.parametrize(
    "setting", ["loss.cosine = 0.1", "loss.l2 = 1", "loss.l1 = 0.5", "optimizer.lr = 0.01", "augment.brightness = 0.1"]
)
def test_a_file_and_an_option_merge_alike(users_module, method, setting):
    users_module("import torch\nNet = lambda: torch.nn.Conv2d(3, 3, 1)")
    Path("own.toml").write_text(f'base = "fast"\n{setting}')
    card = find_method(method)
    recipe = resolve_recipe(card, "own.toml")[1]
    assert recipe == resolve_recipe(card, "fast", [setting])[1] and recipe.loss["l1"]


@pytest.mark.parametrize("signature", ["invert=True", "invert: bool = True", "invert=None", "invert", "**settings"])
@pytest.mark.parametrize("word", ["no", "No", "off", "false"])
def test_no_is_false(users_module, signature, word):
    users_module(f"def Net({signature}): ...")
    assert resolve_recipe(find_method("mine:Net"), "fast", [f"model.invert={word}"])[1].model == {"invert": False}


@pytest.mark.parametrize("setting", ["model.invert=maybe", "epochs=true"])
def test_a_word_of_the_wrong_kind_is_refused(users_module, setting):
    users_module("def Net(invert=True): ...")
    with pytest.raises(UsageError, match="true"):
        resolve_recipe(find_method("mine:Net"), "fast", [setting])
