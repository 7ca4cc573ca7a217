import pytest
import torch
from torch.nn import functional as F
from torch.profiler import profile
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.errors import BenchkitError
from tests.models.perturbed import perturbed
from tests.pictures import pictures, read_codes

both = pytest.mark.parametrize("name", ["bilateralops", "neurop"])


@both
@pytest.mark.parametrize("size", [(1, 1), (20, 33), (700, 523)])
@torch.no_grad()
@pytest.mark.slow
def test_one_pass_equals_the_plain_twin(name, size):
    model, image = perturbed(name), pictures(2, *size) * 0.9 + 0.1 * torch.rand(2, 3, *size)
    with ops.use_backend("reference"):
        stages = model.stages(image)
    assert_close(model(image), stages[-1].image.clamp(0, 1), atol=1e-4, rtol=0)
    assert_close(model.strengths(image), torch.stack([stage.strength for stage in stages], dim=1), atol=1e-5, rtol=0)
    assert [stage.operator for stage in stages] == list(model.order)


@both
@torch.no_grad()
def test_one_pass_equals_the_plain_twin_on_a_large_real_photo(shared, name):
    model, image = benchkit.load(name, "fivek-dark"), read_codes(shared / "data/photos/a4739.jpg")[..., :1100, :1500]
    with ops.use_backend("reference"):
        expected = model.stages(image)[-1].image.clamp(0, 1)
    assert_close(model(image), expected, atol=1e-4, rtol=0)


@both
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@pytest.mark.slow
def test_only_the_output_is_full_size_even_without_no_grad(name, dtype):
    model, image = benchkit.load(name, thumbnail=32), ops.from_float(torch.rand(1, 3, 1500, 2000), dtype)
    with profile(profile_memory=True) as memory:
        output = model(image)
    large = [size for event in memory.events() if (size := event.self_cpu_memory_usage) > image.numel() // 2]
    assert large == [output.nbytes] and output.dtype == dtype


@both
def test_gradients_in_eval_mode_are_the_plain_ones(name):
    model, image, strength = (
        perturbed(name),
        pictures(1, 30, 40).requires_grad_(),
        torch.tensor(0.3, requires_grad=True),
    )
    wanted = [image, strength, model.encoder.conv1.weight]
    fast, plain = (
        model(image, {"exposure": strength}),
        model.stages(image, {"exposure": strength})[-1].image.clamp(0, 1),
    )
    assert_close(torch.autograd.grad(fast.sum(), wanted), torch.autograd.grad(plain.sum(), wanted))


@both
@torch.no_grad()
def test_an_override_replaces_one_strength(name):
    model, image = perturbed(name), pictures(2, 30, 40)
    predicted, override = model.strengths(image), {"exposure": torch.tensor([0.5, -1])}
    changed = model.strengths(image, override)
    assert torch.equal(changed[:, 0], predicted[:, 0]) and changed[:, 1].tolist() == [0.5, -1]
    assert_close(model(image, override), model.stages(image, override)[-1].image.clamp(0, 1), atol=1e-4, rtol=0)
    assert not torch.equal(model(image, override), model(image))
    assert torch.equal(model(image, dict(zip(model.order, predicted.T, strict=True))), model(image))


@both
@torch.no_grad()
def test_more_exposure_is_brighter_with_released_weights(shared, name):
    model, image = benchkit.load(name, "fivek-dark"), read_codes(shared / "golden/inputs/dark-landscape.png")
    darker, brighter = (model.stages(image, {"exposure": value})[1].image.mean() for value in (-0.3, 0.3))
    assert darker < brighter


@both
@pytest.mark.parametrize("order", ["vibrance,exposure", "[VB, ex]", ["vb", "exposure"]])
def test_the_order_is_a_setting(name, order):
    assert [stage.operator for stage in benchkit.load(name, order=order).stages(pictures(1, 8, 8))] == [
        "vibrance",
        "exposure",
    ]


def test_the_folded_operator_equals_its_three_layers():
    model, image, strength = perturbed("neurop"), torch.rand(2, 3, 4, 5), torch.tensor([0.4, -0.7])
    layers = model.operators["exposure"]
    hidden = layers.mid_conv(layers.encoder(image.permute(0, 2, 3, 1)) + strength.view(2, 1, 1, 1))
    assert_close(model.operate("exposure", image, strength), layers.decoder(F.leaky_relu(hidden)).permute(0, 3, 1, 2))


@both
def test_a_black_picture_has_finite_gradients(name):
    model = benchkit.load(name).train()
    model(torch.zeros(1, 3, 20, 20)).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("size", "strengths", "message"),
    [
        ((8, 8), {"exposure": 1.2}, "from -1 to 1"),
        ((8, 8), {"exposure": float("nan")}, "from -1 to 1"),
        ((8, 8), {"exposre": 0}, "did you mean 'exposure'"),
        ((8, 8), {"white_balance": 0}, "no white_balance operator"),
        ((520, 10), {}, "10×520 picture is too thin"),
        ((2, 300), {}, "too thin"),
    ],
)
def test_bad_input_is_named(size, strengths, message):
    with pytest.raises(BenchkitError, match=message):
        benchkit.load("neurop")(torch.rand(1, 3, *size), strengths)


@pytest.mark.parametrize(
    ("order", "message"), [("exposure,sharpen", "unknown operator"), ("ex,exposure", "none twice")]
)
def test_a_bad_order_is_named(order, message):
    with pytest.raises(BenchkitError, match=message):
        benchkit.load("bilateralops", order=order)


def test_the_thinnest_picture_allowed_works():
    assert benchkit.load("bilateralops")(torch.rand(1, 3, 512, 10)).isfinite().all()


@pytest.mark.parametrize("method", ["neurop", "bilateralops"])
def test_several_strengths_at_once_are_each_in_turn(method):
    model, image, strengths = benchkit.load(method, thumbnail=64), torch.rand(2, 3, 20, 30), [*torch.rand(3, 2)]
    together = torch.stack([*model.operate_at("exposure", image, strengths)])
    in_turn = torch.stack([model.operate("exposure", image, each) for each in strengths])
    weights = [*model.operators["exposure"].parameters()]
    found, expected = ((each, *torch.autograd.grad(each.square().mean(), weights)) for each in (together, in_turn))
    assert_close(found, expected, atol=1e-5, rtol=1e-3)
