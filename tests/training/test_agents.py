"""The three ways to learn by trial."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit.data.cards import card_names
from benchkit.errors import UsageError
from benchkit.experiments.leaks import is_unseen
from benchkit.imaging.encodings import to_lab
from benchkit.models.architectures import whitebox
from benchkit.models.catalog import count_parameters, find_method
from benchkit.models.parts import vgg
from benchkit.models.tensorflow_files import to_our_axes
from benchkit.models.weights import load_weights
from benchkit.ops import to_float
from benchkit.training import loop
from benchkit.training.distortions import colour_error
from benchkit.training.feed import Batch
from benchkit.training.objective import Setup
from benchkit.training.objectives.actor_critic import Move
from benchkit.training.optimizer import make_rate
from benchkit.training.phases import plan_phases
from benchkit.training.resolve import resolve_recipe
from benchkit.training.state import resume
from tests.models.authors import entries, filled, layout, write_data_file
from tests.pictures import pictures, read_codes

CPU = torch.device("cpu")
# So small that memories wrap, and games end, within a few steps.
SMALL = {
    "uie": "batch_size=3 model.thumbnail=8 algorithm.memory=7 critic_steps=2",
    "whitebox": "batch_size=3 model.thumbnail=8 model.dropout=0.5 algorithm.pool=5 algorithm.burst=2",
    "disrec": "batch_size=3 model.bins=3 model.widths=[8] algorithm.memory=7 algorithm.uses=2 algorithm.renewal=3",
}


def agent(dataset, name, settings="", recipe="fast"):
    torch.manual_seed(0)
    method = find_method(name)
    _, recipe = resolve_recipe(method, recipe, f"{SMALL[name] * (recipe == 'fast')} {settings}".split())
    [objective] = plan_phases(Setup(method.build(recipe.model), recipe, dataset, "test", CPU)).values()
    return objective


def play(objective, steps):
    objective.store.fill()
    return [objective.learn(Batch((), 0, 0, 0.5)) for _ in range(steps)]


@pytest.mark.parametrize(("name", "epochs"), [("uie", 2), ("whitebox", 2), ("disrec", 6)])
@pytest.mark.slow
def test_stopping_after_every_step_changes_nothing(tiny, monkeypatch, name, epochs):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", -1)

    def interrupt():
        raise KeyboardInterrupt

    def fit(path, hooks):
        while True:
            phases = {"own": (objective := agent(tiny, name, f"epochs={epochs}"))}
            try:
                loop.train(phases, 0, path, progress := resume(path, phases), hooks)
            except KeyboardInterrupt:
                continue
            tensors = {key: part.state_dict() for key, part in objective.state.items() if "optimizer" not in key}
            return tensors, progress.curve

    resumed = fit(Path("broken"), loop.Hooks(after_checkpoint=interrupt))
    assert_close(resumed, fit(Path("whole"), loop.NO_HOOKS), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "steps", "settings"),
    [
        ("uie", 25, "optimizer.lr=0.01"),
        ("whitebox", 25, "algorithm.pool=16 optimizer.lr=0.003 optimizer.lr_scale.value=1 loss.adversarial=1"),
        ("disrec", 120, "algorithm.memory=200"),
    ],
)
@pytest.mark.slow
def test_it_learns_to_brighten_dark_pictures(tiny, name, steps, settings):
    """A critic would take long to learn, so one that knows the right brightness stands in."""
    objective = agent(tiny, name, f"batch_size=16 ema=none {settings}")
    if objective.is_unpaired:
        objective.networks["critic"].forward = lambda images: -10 * (images.mean((1, 2, 3)) - 0.5).abs()
        objective.train_critic = lambda *_, **__: None
    play(objective, steps)
    image = to_float(tiny.read(objective.inputs[0])[None])
    assert abs(objective.model.eval()(image).mean() - 0.5) < 0.85 * abs(image.mean() - 0.5)


@pytest.mark.parametrize("name", ["uie", "whitebox"])
def test_the_critic_learns_to_prefer_the_targets(tiny, name):
    objective, real = agent(tiny, name, "loss.gradient_penalty=0"), pictures(4, 8, 8)
    critic = objective.networks["critic"]
    before = (critic(real) - critic(real / 2)).mean()
    for _ in range(5):
        objective.train_critic(Batch((), 0, 0, 0), real, real / 2)
    assert (critic(real) - critic(real / 2)).mean() > before + 0.01


@pytest.mark.parametrize("name", ["uie", "whitebox"])
def test_the_authors_weights_are_never_ranked_on_fivek(shared, tiny, cli, name):
    """Not by name, as a file, after fine-tuning, or on a user's word."""
    if name == "uie":
        [path] = (shared / "mirror").rglob("generator_weights_for_demo.npz")
    else:
        path = write_data_file(Path(), layout(shared, name))
    scored = f"run --method {name} --dataset tiny --metric psnr"
    assert "leave out --trained-on" in cli.error(f"{scored} --trained-on tiny --weights", path, status=2)
    found = load_weights(find_method(name), path).provenance
    for card in card_names():
        tiny.manifest.__dict__.update(published_as=card, published_split=True)
        assert not is_unseen(found, tiny, "test")
    if name == "uie":
        tuned = cli.json(f"{scored} --recipe fast --set epochs=1 --init fivek")
        assert not tuned["ranked"] and tuned["earlier"][0]["trained_on"] == found.trained_on


@pytest.mark.parametrize("name", ["uie", "whitebox"])
def test_unpaired_agents_never_see_both_sides_of_a_pair(tiny, name):
    files = agent(tiny, name).store.files
    assert len({Path(path).stem for path in files}) == len(files) == 9


@pytest.mark.slow
@torch.no_grad()
def test_white_boxs_rewards_are_its_authors(shared, tiny):
    objective, theirs = agent(tiny, "whitebox", recipe="paper"), filled(layout(shared, "whitebox"))
    assert sum(map(count_parameters, objective.networks.values())) == 8_561_762
    model, critic, value = (network.eval() for network in objective.networks.values())
    model.load_state_dict(whitebox.from_release(theirs))
    for network, scope in ((critic, "critic"), (value, "rl_value/critic")):
        own = [theirs[key] for key in theirs if key.startswith(scope)]
        network.load_state_dict(dict(zip(network.state_dict(), map(to_our_axes, own), strict=True)))
    for case in entries(shared, "whitebox"):
        look, state = model.look(read_codes(shared / "golden" / case["input"])), torch.zeros(1, whitebox.STATE)
        for step, expected in zip(model.plan(look), case["steps"], strict=True):
            move = Move(look, state, step.apply(look), model.consider(look, state)[0], step.shares)
            found = torch.cat([move.chances[0], critic(look), value(look, state), *objective.appraise(move, 0.25)])
            wanted = [*expected["probabilities"], *map(expected.get, ("critic", "value", "reward", "q"))]
            assert found.tolist() == pytest.approx(wanted, abs=1e-4)
            look, state = move.results, whitebox.state_after(state, step.shares)


def test_the_pool_edits_no_picture_more_than_five_times(tiny):
    objective, rng, most = agent(tiny, "whitebox"), np.random.default_rng(0), []
    for _ in range(20):
        most.append(int(objective._move(rng).states[:, 2].max()))
    assert max(most) == 4 and torch.equal(objective.pool.states[:, 2].long(), objective.pool.taken)


def test_each_transition_is_learned_from_three_times(tiny):
    objective, uses = agent(tiny, "disrec", "algorithm.uses=3"), Counter()
    play(objective, 1)  # It fills the queue.
    loss = objective._loss
    objective._loss = lambda *given: (uses.update(given[2].tolist()), loss(*given))[1]
    play(objective, 9)
    uses.update(objective.queue.rewards.tolist())
    assert len(uses) > 20 and {count % 3 for reward, count in uses.items() if reward} == {0}


def test_a_reward_is_the_colour_error_taken_away_and_a_new_picture_earns_none(tiny):
    objective, rng = agent(tiny, "disrec"), np.random.default_rng(0)
    assert not objective._move(1, rng).counts.any()
    before = objective.games.images
    move, goals = objective._move(1, rng), objective.games.goals
    fall = colour_error(to_lab(before), goals) - colour_error(to_lab(objective.games.images), goals)
    assert move.counts.all() and torch.allclose(move.rewards, fall / 10)
    assert 1 <= sum(not objective._move(1, rng).counts.any() for _ in range(51)) <= 4


@pytest.mark.parametrize("name", SMALL)
def test_a_crop_is_taken_before_the_thumbnail_and_alike_from_both_sides(tiny, name):
    whole, patched = agent(tiny, name), agent(tiny, name, "augment.patch=4 augment.turn=true")
    files, rng = [pair.target for pair in tiny.divide("test")[0]], np.random.default_rng(0)
    (wide, _), (narrow, same) = (each.views(6, rng, files, files) for each in (whole, patched))
    assert torch.equal(narrow, same) and narrow.shape == wide.shape
    assert narrow.std((2, 3)).mean() < wide.std((2, 3)).mean() / 2


def test_distortions_take_the_place_of_the_inputs(tiny):
    objective = agent(tiny, "disrec", "algorithm.distort=true")
    images, targets = (
        to_lab(to_float(torch.stack([*map(objective.store, side)]))) for side in (objective.inputs, objective.targets)
    )
    assert ((colour_error(images, targets) - 15).abs() < 5.1).all()


def test_vgg_is_fetched_for_training_and_then_stays_as_it_is(tiny, monkeypatch):
    monkeypatch.setattr(vgg, "WIDTHS", (2, 2, 2, 2, 2))
    monkeypatch.setenv(vgg.VGG16.variable, "vgg.pth")
    shapes = {f"{key}.weight": shape for key, shape in vgg.layers_of(vgg.VGG16).values()}
    shapes |= {f"{key}.bias": shape[:1] for key, shape in vgg.layers_of(vgg.VGG16).values()}
    objective = agent(tiny, "disrec", "batch_size=1 model.widths=[4] algorithm.memory=2", "paper")
    torch.save(state := {key: torch.randn(shape) for key, shape in shapes.items()}, "vgg.pth")
    play(objective, 2)
    assert torch.equal(objective.model.context.layers["fc6"].weight, state["classifier.0.weight"])


def test_distort_and_recovers_rate_falls_as_its_authors():
    rate = make_rate(resolve_recipe(find_method("disrec"), "paper")[1])
    for updates in (0, 100_000, 800_000, 2_000_000):
        assert rate("", 0, updates / 3e6) == pytest.approx(max(1e-8, 1e-5 * 0.96 ** (updates / 5000)), rel=0.01)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("uie", "augment.resize=32", "leave out augment.resize"),
        ("uie", "loss.adversarial=0", "would learn nothing"),
        ("uie", "alternate=true", "leave out `alternate`"),
        ("uie", "algorithm.center=true", "did you mean 'centre'"),
        ("uie", "algorithm.memory=0", "memory"),
        ("whitebox", "batch_size=6", "smaller than a batch"),
        ("whitebox", "model.thumbnail=48", "power of two"),
        ("disrec", "loss.l1=1", "loss.l1"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(tiny, name, settings, message):
    with pytest.raises(UsageError, match=message):
        agent(tiny, name, settings)


def test_an_objective_trains_only_its_own_method(tiny):
    _, recipe = resolve_recipe(find_method("lut3d"), "paper", ["objective=q-learning"])
    with pytest.raises(UsageError, match="trains only disrec"):
        plan_phases(Setup(benchkit.load("lut3d"), recipe, tiny, "test", CPU))


def test_a_default_that_is_spelled_out_is_the_same_run():
    assert resolve_recipe(uie := find_method("uie"), "paper", ["algorithm.memory=1000"]) == resolve_recipe(uie, "paper")
