from pathlib import Path

import pytest

from benchkit.errors import UsageError
from benchkit.models import catalog
from benchkit.models.catalog import methods, read_card
from tests.declare import cards

FACTORY = 'factory = "benchkit.models.architectures.lut3d:Lut3D"\n'


@pytest.mark.parametrize("card", [card for _, card in cards()], ids=lambda card: card.factory.partition(":")[2])
def test_each_card_was_declared_for_this_source(card):
    assert card.source == card.source_now(), "if results have changed, raise its version; then run `make digests`"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[recipe.fast]\nepochs = 1", "unknown key 'recipe'; did you mean 'recipes'"),
        ("[weights.a]\nfiles = []\ntrained_on = 'a'\nlicense = ''", "did you mean 'licence'"),
        (
            "[weights.a]\nfiles = []\ntrained_on = 'a'\nlicence = ''\ninput.stops = 1",
            "unknown key 'weights.a.input.stops'",
        ),
        ("version = 0", "version = 0"),
    ],
)
def test_a_mistake_in_a_card_is_named(text, message):
    Path("new.toml").write_text(FACTORY + text)
    with pytest.raises(UsageError, match=f"^new.toml: .*{message}"):
        read_card(Path("new.toml"))


def test_parameters_without_a_recipe_are_never_ranked_as_they_start(cli, tiny, monkeypatch):
    Path("new.toml").write_text(FACTORY)
    known = methods() | {"new": read_card(Path("new.toml"))}
    monkeypatch.setattr(catalog, "methods", lambda: known)
    assert "has parameters but no recipe" in cli.error("run --method new --dataset tiny", status=2)
    assert not Path("runs").exists()
