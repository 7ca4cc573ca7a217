"""From a recipe to the phases that the loop runs. Making them checks the recipe against the model."""

from typing import NamedTuple

import torch

from benchkit.errors import unknown
from benchkit.training.conditional_gan import ConditionalGan
from benchkit.training.objective import Objective, Setup
from benchkit.training.optimizer import make_optimizer
from benchkit.training.paired import Paired
from benchkit.training.recipe import Schedule
from benchkit.training.sliders import Sliders
from benchkit.training.unpaired import Unpaired

OBJECTIVES: dict[str, type[Objective]] = {"paired": Paired, "unpaired": Unpaired, "conditional-gan": ConditionalGan}


class Phase(NamedTuple):
    name: str
    schedule: Schedule
    objective: Objective
    optimizer: torch.optim.Optimizer


def plan_phases(setup: Setup) -> list[Phase]:
    def phase(name: str, schedule: Schedule, objective: Objective) -> Phase:
        return Phase(name, schedule, objective, make_optimizer(setup.model, objective.critic, schedule.optimizer))

    recipe = setup.recipe
    if recipe.objective not in OBJECTIVES:
        raise unknown("objective", recipe.objective, OBJECTIVES)
    last = phase(recipe.objective, recipe, OBJECTIVES[recipe.objective](setup))
    return (
        [phase("operators", recipe.operators, Sliders(setup, recipe.operators)), last] if recipe.operators else [last]
    )
