"""The objectives with two generators, and mixup."""

import copy
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit.errors import UsageError
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.training import loop
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives import cycle_gan, two_way_wgan
from benchkit.training.objectives.mixup import blended
from benchkit.training.phases import plan_phases
from benchkit.training.resolve import resolve_recipe
from benchkit.training.state import resume
from tests.pictures import pictures

CPU = torch.device("cpu")
SMALL = {
    "cyclegan": ("paper", "model.width=2", "model.blocks=1"),
    "dpe": ("unpaired", "model.width=1", "model.side=64", "critic_steps=2", "optimizer.lr=1e-3"),
    "mirnet": ("paper", "model.width=2", "model.groups=1", "model.blocks=1", "augment.patch=none"),
}


def small(name, dataset, *settings):
    torch.manual_seed(0)
    first, *own = SMALL[name]
    _, recipe = resolve_recipe(methods()[name], first, [*own, "epochs=2", "augment.resize=24", *settings])
    [objective] = plan_phases(
        Setup(as_model(methods()[name].build(recipe.model), CPU), recipe, dataset, "test", CPU)
    ).values()
    objective.enter_training()
    return objective


def check_gradients(loss, before, after):
    expected = torch.autograd.grad(loss, [each for part in before for each in part.parameters()], retain_graph=True)
    assert_close([each.grad for part in after for each in part.parameters()], expected, atol=1e-3, rtol=1e-3)


def test_cyclegans_step_follows_its_published_losses(tiny):
    objective, (x, y) = small("cyclegan", tiny), pictures(2, 24, 24).split(1)
    before, after = copy.deepcopy([*objective.networks.values()]), [*objective.networks.values()]
    objective.learn(Batch([(x, y)], 1, 0, 0))

    def half(there, back, critic, x, y):
        fake, (wide_x, wide_y) = there(x), (x * 2 - 1, y * 2 - 1)
        kept = 10 * F.l1_loss(back(fake) * 2 - 1, wide_x) + 5 * F.l1_loss(there(y) * 2 - 1, wide_y)
        verdict = critic(fake * 2 - 1)
        return (verdict - 1).square().mean() + kept, ((critic(wide_y) - 1).square() + verdict.square()).mean() / 2

    g, f, of_targets, of_inputs = before
    losses = half(g, f, of_targets, x, y), half(f, g, of_inputs, y, x)
    check_gradients(losses[0][0] + losses[1][0], before[:2], after[:2])
    for way in (0, 1):
        check_gradients(losses[way][1], [before[2 + way]], [after[2 + way]])


def test_a_full_pool_exchanges_half_and_loses_nothing():
    pool = cycle_gan.Pool()
    given = [int(pool.exchanged(torch.tensor(index))) for index in range(1050)]
    assert given[:50] == [*range(50)] and 450 < sum(a != b for a, b in enumerate(given)) < 550
    assert sorted([*given[50:], *map(int, pool.pictures)]) == [*range(1050)]


def test_the_penaltys_weight_doubles_and_then_rests():
    rising, weights = two_way_wgan.RisingWeight(10), []
    for _ in range(60):
        rising.update(torch.tensor(1.0))
        weights.append(rising.weight.item())
    assert weights == [10] * 5 + [20] * 51 + [40] * 4  # 1 − 0.99⁶ is the first above 0.05.


def test_dpes_generators_move_once_in_their_critics_steps_and_enhancing_norms_see_only_real_pictures(tiny):
    objective, (x, y) = small("dpe", tiny), pictures(4, 64, 64).split(2)
    alone, moved = copy.deepcopy(objective.model), []
    alone(x)
    for step in range(3):
        before = copy.deepcopy(objective.networks)
        objective.learn(Batch([(x, y)], 2, 0, 0))
        pairs = {
            name: zip(before[name].parameters(), each.parameters(), strict=True)
            for name, each in objective.networks.items()
        }
        moved.append({name for name in pairs if not all(torch.equal(*pair) for pair in pairs[name])})
        if step < 2:
            assert_close([*objective.model.buffers()], [*alone.buffers()])
    assert moved == [{*objective.networks}, {"critic", "inverse_critic"}, {*objective.networks}] and len(moved[0]) == 5


def test_mixup_blends_inputs_and_targets_alike():
    images = pictures(8, 4, 4)
    inputs, targets = blended((images, 1 - images))
    assert_close(targets, 1 - inputs)
    assert not torch.allclose(inputs, images)


@pytest.mark.parametrize(("name", "setting"), [("cyclegan", "critic_steps=2"), ("dpe", "alternate=true")])
def test_a_setting_that_would_do_nothing_is_refused(tiny, name, setting):
    with pytest.raises(UsageError, match=setting.partition("=")[0]):
        small(name, tiny, setting)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_a_killed_training_ends_exactly_as_an_unbroken_one(tiny, monkeypatch, name):
    """By then the pools are full, a penalty's weight has risen, and it is not the generators' turn."""
    monkeypatch.setattr(cycle_gan, "POOL", 2)
    monkeypatch.setattr(two_way_wgan, "MOST_PENALTY", -1)
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)

    def trained(path, kill_at=None):
        phases = {"only": small(name, tiny, "batch_size=2")}
        progress = resume(path, phases)

        def kill():
            if progress.steps == kill_at:
                raise KeyboardInterrupt

        loop.train(phases, 0, path, progress, loop.Hooks(after_checkpoint=kill))
        return [each.state_dict() for each in phases["only"].networks.values()], progress.traces

    with pytest.raises(KeyboardInterrupt):
        trained(Path("killed.pt"), kill_at=3)
    assert_close(trained(Path("killed.pt")), trained(Path("unbroken.pt")), atol=0, rtol=0)
