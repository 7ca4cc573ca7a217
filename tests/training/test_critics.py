import pytest
import torch

from benchkit.training.critics import gradient_penalty


@pytest.mark.parametrize(
    ("slope", "one_sided", "squared", "expected"),
    [
        (3, False, True, 4),
        (3, True, False, 2),
        (0.5, False, True, 0.25),
        (0.5, False, False, 0.5),
        (0.5, True, True, 0),
    ],
)
def test_the_penalty_of_a_linear_critic(slope, one_sided, squared, expected):
    real, fake = torch.rand(2, 5, 4, 2, 2)
    found = gradient_penalty(lambda x: x.sum((1, 2, 3)) * slope / 4, real, fake, one_sided=one_sided, squared=squared)
    assert found.item() == pytest.approx(expected)
