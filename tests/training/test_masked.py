"""The mask-weighted losses, whose masks must follow their photos through the feed."""

from pathlib import Path

import numpy as np
import pytest
import torch

from benchkit.data.prepare.folders import prepare_pairs
from benchkit.errors import UsageError
from tests.pictures import write_png
from tests.training.test_feed import CPU, JITTER, paired, take_step

VIEWS = [{}, {"resize": 16}, {"patch": 12}, {"pixels": 50}]


@pytest.fixture
def masked():
    """Each target is its own mask, so any slip between the two shows."""
    for index in range(3):
        people = (torch.rand(20 + index, 24) < 0.4).to(torch.uint8).expand(3, -1, -1) * 255
        for folder, pixels in {"in": people // 3 + 20, "out": people, "masks": people}.items():
            write_png(Path(folder, f"{index}.png"), pixels)
    return prepare_pairs("masked", Path("in"), Path("out"), test_fraction=0, mask_folder=Path("masks"))


@pytest.mark.parametrize("view", VIEWS)
def test_masks_follow_their_targets_on_any_device(masked, stand_in, view):
    losses = []
    for device in (CPU, stand_in):
        objective = paired(masked, device, augment=JITTER | view, loss={"l2_hc": 1, "l1_hc": 1, "l1": 1})
        for group in objective.gather([objective.read(n % 3, None) for n in range(6)], np.random.default_rng(0)):
            assert torch.equal(group[1].cpu(), group[-1].cpu())
        losses.append({tag: float(value) for tag, value in take_step(objective, 3).items()})
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_both_pictures_are_multiplied_by_five_on_people(masked):
    objective = paired(masked, CPU, loss={"l2_hc": 1})
    image, target, _ = objective.draw(objective.read(0, None), np.random.default_rng(0))
    weights = 1 + 4 * target
    expected = torch.nn.functional.mse_loss(objective.run_model(image)[0] * weights, target * weights)
    assert take_step(objective, 1)["loss"] == pytest.approx(expected.item())


def test_a_dataset_without_masks_is_refused(tiny):
    with pytest.raises(UsageError, match="l2_hc needs masks, and 'tiny' has none"):
        paired(tiny, CPU, loss={"l2_hc": 1})
