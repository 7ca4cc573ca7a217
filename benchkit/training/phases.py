"""From a recipe to the phases that the loop runs. Making them checks the recipe against the model."""

import pkgutil
from functools import cache
from pathlib import Path

from benchkit.errors import unknown
from benchkit.records.identity import Versioned, joined
from benchkit.training.objective import Objective, Setup
from benchkit.training.recipe import Recipe
from benchkit.user_toml import read_toml

CARDS = Path(__file__).parent / "objectives" / "cards.toml"
FIRST_PHASE = "operators"

Phases = dict[str, Objective]  # By name, in order.


class ObjectiveCard(Versioned):
    def modules(self) -> list[str]:
        return [*super().modules(), "benchkit.training.loop"]

    def load(self) -> type[Objective]:
        return pkgutil.resolve_name(self.factory)


@cache
def objectives() -> dict[str, ObjectiveCard]:
    return {name: ObjectiveCard(**card) for name, card in read_toml(CARDS).items()}


def _cards(recipe: Recipe) -> dict[str, ObjectiveCard]:
    if recipe.objective not in (known := objectives().keys() - {FIRST_PHASE}):
        raise unknown("objective", recipe.objective, known)
    return {name: objectives()[name] for name in [FIRST_PHASE] * bool(recipe.operators) + [recipe.objective]}


def training_code(recipe: Recipe) -> str | None:
    return joined(card.revision() for card in _cards(recipe).values())


def plan_phases(setup: Setup) -> Phases:
    # The last is made first, so that its mistakes are named before an earlier phase's data is prepared.
    made = [(name, card.load()(setup)) for name, card in reversed(_cards(setup.recipe).items())]
    return dict(reversed(made))
