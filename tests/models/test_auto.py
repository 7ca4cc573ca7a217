import torch
from torch.testing import assert_close

import benchkit


def test_levels_and_a_colour_cast_are_undone():
    ramp = torch.linspace(-0.1, 1.1, 900).clamp(0, 1).view(1, 1, 30, 30).expand(1, 3, 30, 30)
    faded = 0.1 + ramp * torch.tensor([0.5, 0.4, 0.2]).view(3, 1, 1)
    assert_close(benchkit.load("auto")(faded), ramp)


def test_a_flat_picture_is_left_alone():
    flat = torch.full((1, 3, 8, 8), 0.3)
    assert_close(benchkit.load("auto")(flat), flat)
