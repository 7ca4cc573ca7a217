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
