"""From a recipe to the phases that the loop runs. Making them checks the recipe against the model."""

from typing import NamedTuple

import torch
from torch import nn

from benchkit.data.dataset import Dataset, Split
from benchkit.data.operators import open_operator_data
from benchkit.data.prepare_operators import prepare_scenes
from benchkit.errors import UsageError
from benchkit.models.sequential import SequentialModel
from benchkit.training.objective import Objective
from benchkit.training.optimizer import make_optimizer
from benchkit.training.paired import Paired
from benchkit.training.recipe import Recipe, Schedule
from benchkit.training.sliders import Sliders


class Phase(NamedTuple):
    name: str
    schedule: Schedule
    objective: Objective
    optimizer: torch.optim.Optimizer


def plan_phases(model: nn.Module, recipe: Recipe, dataset: Dataset, split: Split, device: torch.device) -> list[Phase]:
    paired = Paired(model, recipe, dataset, dataset.divide(split)[0], device)
    phases = [Phase("paired", recipe, paired, make_optimizer(model, recipe.optimizer))]
    if settings := recipe.operators:
        if not isinstance(model, SequentialModel):
            raise UsageError("this model has no operators to train; remove `operators` from the recipe")
        if settings.data:
            data = open_operator_data(settings.data).without_scenes_in(dataset.divide(split)[1])
        else:
            data = prepare_scenes(dataset, split, settings.scenes, settings.levels)
        sliders = Sliders(model, settings.augment, data, dataset.manifest.input.encoding, device)
        phases.insert(0, Phase("operators", settings, sliders, make_optimizer(model, settings.optimizer)))
    return phases
