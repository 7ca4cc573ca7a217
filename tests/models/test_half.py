import copy

import pytest
import torch

from benchkit import ops
from benchkit.models.catalog import methods
from tests.models.perturbed import GENTLE, perturbed
from tests.pictures import pictures


@pytest.mark.parametrize("weights", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", methods())
def test_a_model_in_16_bits_gives_nearly_the_same_picture(name, weights):
    half, image = perturbed(name, **GENTLE.get(name, {})).to(weights), pictures(1, 24, 32)
    whole = copy.deepcopy(half).float()
    for given in (image.to(weights), ops.from_float(image, torch.uint8)):
        output = half(given)
        gap = ops.to_float(output) - whole(ops.to_float(given))
        assert output.dtype == given.dtype and gap.abs().mean() < 0.002 + 2 * torch.finfo(weights).eps
    assert len(half.stages(image)) == len(half.order) and half.train()(image).isfinite().all()
