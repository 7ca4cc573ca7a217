import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.models.architectures.lut3d import lattice_penalties
from benchkit.models.catalog import count_parameters
from benchkit.models.parts.backbone import InstanceNorm
from tests.pictures import smooth_picture


def test_the_unpaired_predictor_is_smaller():
    assert count_parameters(benchkit.load("lut3d", unpaired=True)) == 593_068


@pytest.mark.parametrize("luts", [1, 2, 5])
def test_any_number_of_luts_starts_at_the_identity(luts):
    model, image = benchkit.load("lut3d", luts=luts, head_gain=0), torch.rand(2, 3, 20, 30)
    assert model.basis_weights(image).shape == (2, luts)
    assert_close(model(image), image)


def test_penalties_of_known_luts():
    rising = ops.identity_lut(5)
    # On each axis one channel in three steps by 1/4, and the four intervals weigh 2, 1, 1 and 2.
    roughness, reversals = 3 * (1 / 3) * (1 / 4) ** 2 * 1.5, 3 * (1 / 3) * (1 / 4)
    assert lattice_penalties(rising[None]) == pytest.approx((roughness, 0))
    assert lattice_penalties(torch.stack([rising, 1 - rising])) == pytest.approx((2 * roughness, reversals))


def test_smoothness_includes_the_predicted_weights():
    model, image = benchkit.load("lut3d", head_gain=0), torch.rand(1, 3, 8, 8)
    penalties = model.penalties(model.plan_for(image), image, image)
    assert_close(penalties["smoothness"], lattice_penalties(model.luts)[0] + 1)


@pytest.mark.parametrize("pooled", [None, 64])
def test_training_predicts_the_weights_that_inference_does(pooled):
    model, image = benchkit.load("lut3d", unpaired=True, pooled=pooled), torch.rand(2, 3, 8, 8)
    assert_close(model.train().basis_weights(image), model.eval().basis_weights(image))


def test_the_norm_is_instance_norm():
    norm, features = InstanceNorm(4, 4).eval(), torch.randn(3, 4, 5, 6)
    torch.nn.init.normal_(norm.weight)
    assert_close(norm(features), F.instance_norm(features, weight=norm.weight, bias=norm.bias))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16])
def test_integer_images_come_back_as_integers(dtype):
    model, image = benchkit.load("lut3d", head_gain=0.1), ops.from_float(smooth_picture(700, 900)[None], dtype)
    assert model(image).dtype == dtype
    assert_close(ops.to_float(model(image)), model(ops.to_float(image)), atol=0.51 / 255, rtol=0)
