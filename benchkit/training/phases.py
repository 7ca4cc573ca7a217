"""From a recipe to the phases that the loop runs. Making them checks the recipe against the model."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from benchkit.data.dataset import Dataset, Pair
from benchkit.training.objective import Objective
from benchkit.training.optimizer import make_optimizer
from benchkit.training.paired import Paired
from benchkit.training.recipe import Recipe, Schedule


class Phase(NamedTuple):
    name: str
    schedule: Schedule
    objective: Objective
    optimizer: torch.optim.Optimizer


def plan_phases(
    model: nn.Module, recipe: Recipe, dataset: Dataset, pairs: Sequence[Pair], device: torch.device
) -> list[Phase]:
    paired = Paired(model, recipe, dataset, pairs, device)
    return [Phase("paired", recipe, paired, make_optimizer(model, recipe.optimizer))]
