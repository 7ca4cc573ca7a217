"""The recipes whose losses need a pretrained network, which the tests of every method leave out."""

import math

import pytest
import torch

import benchkit
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.models.parts import vgg
from benchkit.training.losses import PRETRAINED
from benchkit.training.objective import Setup
from benchkit.training.objectives.paired import Paired
from benchkit.training.recipe import Recipe
from tests.models.seeded_vgg import use_seeded_vgg
from tests.training.test_feed import CPU, take_step

PAPERS = {name: method.recipes.get("paper", {}) for name, method in methods().items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, paper in PAPERS.items() if PRETRAINED & {*paper.get("loss", ())}])
def test_the_pretrained_term_alone_moves_the_model(tiny, with_lpips, tmp_path, monkeypatch, name):
    [term] = PRETRAINED & {*PAPERS[name]["loss"]}
    if term == "vgg_lpips":  # Its heads fit only the published widths.
        use_seeded_vgg(vgg.VGG16, tmp_path, monkeypatch, widths=vgg.WIDTHS)
    if term == "content_style":
        use_seeded_vgg(vgg.VGG19, tmp_path, monkeypatch)
    recipe = Recipe(**PAPERS[name] | {"augment": {}})
    objective = Paired(Setup(as_model(benchkit.load(name), CPU), recipe, tiny, "test", CPU))
    objective.enter_training()
    seen = take_step(objective, 1)
    assert all(math.isfinite(seen[each]) for each in recipe.loss) and seen[term] > 0

    objective.weights = {term: 1}
    take_step(objective, 1)
    gradients = torch.cat([each.grad.flatten() for each in objective.model.parameters() if each.grad is not None])
    assert gradients.isfinite().all() and gradients.any()
