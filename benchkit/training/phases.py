"""From a recipe to the phases that the loop runs. Making them checks the recipe against the model."""

import pkgutil
from functools import cache
from pathlib import Path

from benchkit import users
from benchkit.errors import UsageError, unknown
from benchkit.records.identity import Versioned, joined, with_own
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


def is_unpaired(objective: object) -> bool:
    """Of ours, by its name."""
    return (card := objectives().get(str(objective))) is not None and card.load().is_unpaired


def _cards(recipe: Recipe) -> dict[str, ObjectiveCard]:
    """Of ours. A user's objective stands on those that it derives from, or else on the loop that `paired` shares."""
    names = [FIRST_PHASE] * bool(recipe.operators)
    if ":" in recipe.objective:
        bases = _users_objective(recipe.objective).__mro__
        names += [name for name, card in objectives().items() if card.load() in bases] or ["paired"]
    elif recipe.objective in (known := objectives().keys() - {FIRST_PHASE}):
        names.append(recipe.objective)
    else:
        raise unknown("objective", recipe.objective, known, "name your own as module:name")
    return {name: objectives()[name] for name in names}


def _users_objective(name: str) -> type[Objective]:
    found = users.load(name)
    if not (isinstance(found, type) and issubclass(found, Objective)):
        raise UsageError(
            f"{name}{users.place_of_definition(found)} is no objective; derive a class from benchkit.Paired"
        )
    return found


def objective_of(recipe: Recipe) -> type[Objective]:
    _cards(recipe)
    return _users_objective(recipe.objective) if ":" in recipe.objective else objectives()[recipe.objective].load()


def users_modules(recipe: Recipe) -> list[str]:
    """Where each of its parts is named, and where it is defined."""
    names = recipe.users_parts()
    return [name.partition(":")[0] for name in names] + [
        getattr(users.load(name), "__module__", None) or "" for name in names
    ]


def training_code(recipe: Recipe) -> str | None:
    ours = joined(card.revision() for card in _cards(recipe).values())
    return with_own(ours, modules) if (modules := users_modules(recipe)) else ours


def plan_phases(setup: Setup) -> Phases:
    # The last is made first, so that its mistakes are named before an earlier phase's data is prepared.
    name = setup.recipe.objective
    kind = objective_of(setup.recipe)
    with users.blamed(f"the objective {name}", always=":" in name):
        last = kind(setup)
    return {**({FIRST_PHASE: objectives()[FIRST_PHASE].load()(setup)} if setup.recipe.operators else {}), name: last}
