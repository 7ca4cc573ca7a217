"""Decoding once, making batches in a few calls, and steps that never wait."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.data.stored_pictures import File
from benchkit.errors import BenchkitError
from benchkit.imaging.encodings import luma
from benchkit.imaging.sliders import SLIDERS, adjust, adjust_each
from benchkit.models.adapter import as_model
from benchkit.models.catalog import methods
from benchkit.models.parts.vgg import VGG16, VGG19
from benchkit.training import gather, loop, store
from benchkit.training.augment import Cut, Orientation, Span, Tint
from benchkit.training.feed import Batch
from benchkit.training.losses import PRETRAINED
from benchkit.training.objective import Setup
from benchkit.training.objectives.paired import Paired
from benchkit.training.phases import plan_phases
from benchkit.training.recipe import Recipe
from benchkit.training.state import Progress
from benchkit.training.store import Store
from tests.models.perturbed import AGENTS, light
from tests.models.seeded_vgg import use_seeded_vgg
from tests.stand_in import counting
from tests.training.test_loop import Fragile

CPU = torch.device("cpu")
JITTER = {"crop": 0.5, "flip": True, "turn": True, "brightness": 0.4, "saturation": 0.3}


def stored(pictures, device):
    """A filled store, its files, and the list of what it has decoded."""
    files, decoded = [File(path=str(index), sha256="") for index in range(len(pictures))], []
    held = Store(lambda file: decoded.append(file) or pictures[int(file.path)], files + files[:1], device)
    held.fill()
    return held, files, decoded


def noise(height, width, dtype):
    return ops.from_float(torch.rand(height, width, 3), dtype).permute(2, 0, 1)


@pytest.mark.parametrize(
    ("memory", "disk", "held"), [(999, 0, 4), (100, 999, 4), (0, 999, 4), (300, 0, 2), (100, 300, 2), (0, 0, 0)]
)
def test_pictures_are_decoded_once_as_far_as_there_is_room(monkeypatch, tmp_path, capsys, memory, disk, held):
    monkeypatch.setenv("BENCHKIT_HOME", str(home := tmp_path / "empty"))
    monkeypatch.setattr(store, "free_memory", lambda: memory)
    monkeypatch.setattr(store, "free_on_disk", lambda: disk)
    home.mkdir()
    pictures = [noise(3, 5, dtype) for dtype in [torch.uint8, torch.uint16] * 2]
    read, files, decoded = stored(pictures, CPU)
    decoded.clear()
    assert_close([*map(read, files)], pictures)
    assert decoded == files[held:] and not any(home.iterdir())
    assert ("decoded in every epoch" in capsys.readouterr().err) == (held < 4)


def test_pictures_go_to_the_device_only_if_they_fit(monkeypatch, stand_in):
    for room, device in ((999, stand_in), (100, CPU)):
        monkeypatch.setattr(store, "free_on", lambda _, room=room: room)
        read, files, _ = stored([noise(3, 5, torch.uint8)] * 2, stand_in)
        assert read.is_whole and read(files[1]).device == device


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        ("4:memory:/elsewhere", "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")),
    ],
)
def test_a_cgroup_limits_the_memory(monkeypatch, tmp_path, line, folder, names):
    monkeypatch.setattr(store, "CGROUPS", tmp_path)
    monkeypatch.setattr(store, "MEMBERSHIP", tmp_path / "own")
    assert store.free_memory() > 1000
    (tmp_path / "own").write_text(f"3:cpu,cpuacct:/\n{line}\n")
    for path, limit in ((tmp_path / folder, 1000), (tmp_path / folder / "step", "max")):
        path.mkdir()
        for name, text in ((names[0], limit), (names[1], 700), ("memory.stat", f"anon 1\n{names[2]} 200")):
            (path / name).write_text(f"{text}\n")
    assert store.free_memory() == 500


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
@pytest.mark.parametrize("is_on_device", [False, True])
def test_cuts_are_what_flips_turns_and_resizes_give(stand_in, dtype, is_on_device):
    pictures = [noise(11 + index, 19 - index, dtype) for index in range(8)]
    read, files, _ = stored(pictures, stand_in if is_on_device else CPU)
    cuts, crops = [], []
    for file, picture, (flip, turns) in zip(files, pictures, itertools.product([False, True], range(4)), strict=True):
        height, width = (9, 6) if turns % 2 else (6, 9)
        cuts.append(Cut(read(file), (Span(1, height), Span(3, width)), Orientation(flip, turns)))
        crop = ops.to_float(picture[None, :, 1 : 1 + height, 3 : 3 + width])
        crops.append((crop.flip(3) if flip else crop).rot90(turns, (2, 3)))
    assert gather.in_one_block([cut.picture for cut in cuts]) == is_on_device
    assert_close(gather.cropped(cuts, stand_in).cpu(), torch.cat(crops))
    assert_close(gather.resized(cuts, (4, 13), stand_in).cpu(), ops.resize(torch.cat(crops), (4, 13)))
    spots = np.random.default_rng(0).integers(11, size=(8, 2, 5))
    expected = [ops.to_float(picture)[:, None, *own] for picture, own in zip(pictures, spots, strict=True)]
    assert_close(gather.picked(cuts, spots, stand_in).cpu(), torch.stack(expected))


def test_recolouring_and_sliders_in_batches():
    images, tints = torch.rand(2, 3, 4, 5), [Tint(1.3, 0.8), Tint(0.7, 1.4)]
    for found, image, tint in zip(gather.recoloured(images, tints), images, tints, strict=True):
        bright = (image * tint.brightness).clamp(max=1)
        assert_close(found, luma(bright).lerp(bright, tint.saturation).clamp(0, 1))
    strengths = torch.randint(-2, 3, (2, 4, 3)) / 2
    for encoding in ("srgb", "prophoto"):
        found = adjust_each(images, [*SLIDERS], strengths, encoding)
        for (image, slider, level), strength in np.ndenumerate(strengths.numpy()):
            expected = adjust(images[image], [*SLIDERS][slider], float(strength), encoding)
            assert_close(found[image, slider, level], expected, atol=1e-4, rtol=0)


def paired(dataset, device, method="lut3d", **recipe):
    torch.manual_seed(0)
    settings = {"size": 5, "pooled": 64, "unpaired": True} if method == "lut3d" else {"illumination": True}
    model = as_model(benchkit.load(method, **settings), device)
    objective = Paired(Setup(model, Recipe(**recipe), dataset, "test", device))
    objective.store.fill()
    objective.enter_training()
    return objective


def take_step(objective, size, seed=0):
    rng = np.random.default_rng(seed)
    examples = [objective.read(index % len(objective), rng) for index in range(size)]
    return objective.learn(Batch(objective.gather(examples, rng), size, 0, 0.5))


@pytest.mark.parametrize(("method", "term"), [("lut3d", "l1"), ("hdrnet", "cosine")])
def test_crops_in_one_group_have_the_loss_and_gradients_of_each_by_itself(tiny, stand_in, method, term):
    recipe = {"augment": JITTER, "loss": {term: 1, "l2": 2, "smoothness": 0.1}}
    plain, padded = (paired(tiny, device, method, **recipe) for device in (CPU, stand_in))
    examples = [padded.read(index, None) for index in range(3)]
    assert len([*padded.gather(examples, np.random.default_rng(0))]) == 1
    found, expected = ({tag: float(value) for tag, value in take_step(each, 3).items()} for each in (padded, plain))
    assert found == pytest.approx(expected, rel=1e-4)
    for one, other in zip(padded.model.parameters(), plain.model.parameters(), strict=True):
        assert (one.grad.cpu() - other.grad).norm() <= 1e-2 * other.grad.norm()


def test_a_draw_of_a_users_own_is_used(tiny):
    class Darker(Paired):
        def draw(self, example, rng):
            return tuple(0 * each for each in super().draw(example, rng))

    objective = Darker(Setup(as_model(torch.nn.Conv2d(3, 3, 1, bias=False), CPU), Recipe(), tiny, "test", CPU))
    assert take_step(objective, 2)["loss"] == 0


@pytest.mark.parametrize("view", [{}, {"resize": 16}, {"patch": 20}, {"pixels": 50}])
def test_calls_do_not_grow_with_the_batch(tiny, stand_in, view):
    objective, calls = paired(tiny, stand_in, augment=JITTER | view), []
    for size in (2, 2, 7):
        with counting() as counts:
            take_step(objective, size)
        calls.append(counts.calls)
    assert calls[1] == calls[2]


PAIRED = [(name, recipe) for name, method in methods().items() for recipe in {"paper", "fast"} & {*method.recipes}]


@pytest.mark.parametrize(("method", "name"), sorted({*PAIRED} - {(name, "paper") for name in AGENTS}))
def test_no_step_waits(tiny, stand_in, tmp_path, monkeypatch, method, name):
    for network in (VGG16, VGG19):
        use_seeded_vgg(network, tmp_path, monkeypatch)
    values = methods()[method].recipes[name]
    first = {"operators": values["operators"] | {"scenes": 2}} if "operators" in values else {}
    loss = {term: weight for term, weight in values.get("loss", {"l1": 1}).items() if term not in PRETRAINED}
    small = {"model": values.get("model", {}) | light(method)}
    small |= {"augment": values["augment"] | {"resize": 32}} if method == "cyclegan" else {}
    recipe = Recipe(**values | first | small | {"loss": loss})
    setup = Setup(as_model(benchkit.load(method, **recipe.model), stand_in), recipe, tiny, "test", stand_in)
    for objective in plan_phases(setup).values():
        objective.store.fill()
        objective.enter_training()
        for seed in range(2):
            with counting() as counts:
                take_step(objective, 1, seed)
        assert not counts.waits


def fit(dataset, device, hooks=loop.NO_HOOKS, **mishap):
    torch.manual_seed(0)
    recipe = Recipe(epochs=3, batch_size=4, augment={"resize": 8}, ema=0.9, clip=1)
    phases = plan_phases(Setup(as_model(Fragile(**mishap), device), recipe, dataset, "test", device))
    loop.train(phases, 0, Path("state"), progress := Progress(), hooks)
    return progress


def test_the_loop_waits_only_at_checkpoints_and_records_every_step(tiny, stand_in, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 1000)
    waits = []
    with counting() as counts:
        found = fit(tiny, stand_in, loop.Hooks(lambda epoch: waits.append(counts.waits.total()) or {"psnr": epoch}))
    assert len(waits) == 3 and len({*waits}) == 1
    assert found.traces.pop("validation/psnr") == {1: 1, 2: 2, 3: 3}
    assert_close(found.traces, fit(tiny, CPU).traces, atol=0, rtol=1e-4)


def test_a_nan_that_is_read_late_is_named_by_its_own_step(tiny, stand_in, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 1000)
    with pytest.raises(BenchkitError, match=r"the loss became NaN or infinite at step 4 .* last good state"):
        fit(tiny, stand_in, at=4, mishap=lambda output: output * math.nan)
    assert torch.load("state", map_location="cpu")["progress"]["step"] == 1
