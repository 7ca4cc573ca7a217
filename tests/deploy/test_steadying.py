from functools import partial
from itertools import pairwise

import pytest
import torch
from torch.nn import functional as F

from benchkit.deploy.enhancer import load_enhancer
from benchkit.deploy.video.colours import Tags
from benchkit.deploy.video.editing import Editor, Turn
from benchkit.deploy.video.steadying import Steadier, glance_at
from benchkit.imaging.colours import SRGB
from benchkit.imaging.files import read_image
from benchkit.imaging.input_kind import InputKind
from benchkit.models.architectures.auto import AutoLevels
from benchkit.models.catalog import methods
from benchkit.models.contract import Model
from benchkit.models.infer import infer
from benchkit.ops import from_float, to_float
from benchkit.ops.planes import Coding
from tests.deploy.clips import pan
from tests.models.perturbed import perturbed
from tests.pictures import sample_photo, smooth_picture

CPU = torch.device("cpu")
PHOTO = F.avg_pool2d(to_float(sample_photo()), 2)
SHOT = PHOTO[:, 50:146, :128]
AS_IT_IS = Coding(torch.eye(3, 4) / 255, torch.eye(3, 4) * 255, 8)


def planes(frame):
    return from_float(frame, torch.uint8).contiguous()


def edited(model, frames, colours=SRGB):
    editor, clip = Editor(model, 0, 1, {}, CPU, AS_IT_IS, colours, Turn()), [*map(planes, frames)]
    for index, each in enumerate(clip):
        editor(each, index / 24)
    return [*map(to_float, clip)]


def alone(model, frame):
    return to_float(infer(model, from_float(frame[None], torch.uint8), InputKind()).image[0])


def levels(first, second):
    return 255 * (first - second).abs().mean()


def followed(frames, own, rate=24):
    """The plans that are used, where each frame's own is a number."""
    steadier = Steadier(lambda earlier, plan, share: earlier + share * (plan - earlier))
    moments = enumerate(zip(frames, own, strict=True))
    return [
        steadier(index / rate, glance_at(planes(frame), AS_IT_IS), partial(float, plan), lambda _: SHOT)
        for index, (frame, plan) in moments
    ]


@pytest.mark.slow
@pytest.mark.parametrize("method", [None, "auto", "bilateralops"])
@pytest.mark.parametrize(
    ("photo", "step"), [("fivek-dpe-sample/input/a3203.png", 32), ("lol-sample/eval15/low/1.png", 8)]
)
def test_the_same_content_keeps_its_colour_in_a_pan_and_a_cut_starts_afresh(shared, method, photo, step):
    model, still = load_enhancer(method, None, {}, CPU).model, to_float(read_image(shared / "data" / photo))
    *results, cut = edited(model, [*pan(still, step, 6, 120, 160), bright := PHOTO[:, :120, :160] ** 0.5])
    moves = [(a[..., step:] - b[..., :-step]).mean((1, 2)).abs().max() for a, b in pairwise(results)]
    assert 255 * max(moves) < 1.5 and levels(cut, alone(model, bright)) < 1


@pytest.mark.parametrize("method", sorted(methods().keys() - {"pix2pix", "cyclegan", "mirnet"}))
def test_every_method_gives_a_still_shot_its_photos_edit(method):
    model = perturbed(method).eval()
    assert levels(edited(model, [SHOT, SHOT])[1], alone(model, SHOT)) < 1


@pytest.mark.parametrize("rate", [6, 60])
def test_a_plan_is_followed_at_the_same_pace_at_any_frame_rate(rate):
    assert followed([SHOT] * (rate + 1), [0] + [1] * rate, rate)[-1] == pytest.approx(1 - 1 / torch.e)


@pytest.mark.parametrize(
    "frames",
    [
        pan(PHOTO, 40, 5, 96, 128),
        [SHOT * share for share in (1, 0.9, 0.75, 0.6, 0.45, 0.3, 0.15, 0)],
        [F.interpolate(PHOTO[None, :, edge:-edge, edge:-edge], (96, 128))[0] for edge in range(1, 20, 3)],
    ],
    ids=["fast pan", "fade to black", "zoom"],
)
def test_these_are_no_cuts(frames):
    assert max(followed(frames, [0] + [1] * (len(frames) - 1))) < 0.3


@pytest.mark.parametrize("other", [SHOT / 3, smooth_picture(96, 128), PHOTO[:, -96:, -128:]])
def test_another_scene_or_another_light_is_a_cut(other):
    assert followed([SHOT, SHOT, other], [0, 0, 1]) == [0, 0, 1]


def test_a_cut_is_found_in_a_restless_shot():
    """Parts that move each in their own way, as traffic does, leave a mismatch that no shift explains."""
    halves = (pan(PHOTO[:, rows], 16, 6, 48, 128) for rows in (slice(50, 98), slice(98, 146)))
    frames = torch.cat([next(halves), next(halves).flip(0)], dim=2)
    assert followed([*frames, PHOTO[:, -96:, -128:]], [0, 0, 0, 1, 1, 1, 2])[-2:] == [pytest.approx(0.1, abs=0.1), 2]


@pytest.mark.parametrize("gains", [[1.15], [3], [3, 1.8], [1.6, 3, 1.5]])
def test_a_flash_leaves_no_trace(gains):
    frames = [SHOT / 2 * gain for gain in (1, 1, *gains, 1)]
    assert followed(frames, [0, 0, *[1] * len(gains), 0.5])[-1] < 0.1


@pytest.mark.parametrize("count", [8, 48])
def test_a_fade_from_black_is_not_burnt_out_by_its_first_plans(count):
    shares = torch.linspace(0, 1, count).tolist()
    gains = followed([SHOT * share for share in shares], [1 / (share + 0.05) for share in shares])
    assert max(gain * share for gain, share in zip(gains, shares, strict=True)) < 1.25


def test_a_local_plan_does_not_trail_behind_its_content():
    model, frames = perturbed("lut3d", tone_mapping=0.8, adaptive=False, luts=1).eval(), pan(PHOTO, 30, 3, 96, 128)
    result, own = edited(model, frames)[-1], alone(model, frames[-1])
    trailing = infer(model, frames[-1:], plan=model.plan_for(frames[:1])).image[0]
    assert (result - own).std() < 0.3 * (trailing - own).std()


class Choosing(Model):
    """Its plans differ in length, and have no mean."""

    def plan(self, look):
        return [torch.tensor(0.8)] * (1 + int(look.mean() > SHOT.mean() * 0.98))

    def edit(self, plan, pixels, places):
        return pixels * 0.8 ** len(plan)


@pytest.mark.parametrize("is_global", [True, False])
def test_choices_are_smoothed_as_luts_or_else_left_alone(is_global):
    model, frames = Choosing(), [SHOT, *[SHOT * 0.96] * 6]
    model.is_global = is_global
    assert levels(edited(model, frames)[-1], frames[-1] * (0.64 if is_global else 0.8)) < 2


def test_the_model_sees_wide_primaries_as_srgb():
    class Red(AutoLevels):
        def plan(self, look):
            self.seen = look
            return super().plan(look)

    red = torch.tensor([0.9175, 0.2003, 0.1386])[:, None, None].expand(3, 8, 8)  # sRGB's, in Display P3.
    [result] = edited(model := Red(), [red], Tags(1, 1, 12, 13).colours())
    assert levels(model.seen[0, :, 0, 0], torch.eye(3)[0]) < 3 and levels(result, red) < 1
