from functools import partial

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch.nn import functional as F
from torch.testing import assert_close

from benchkit import ops
from benchkit.imaging.matrices import import_colour
from benchkit.metrics import perceptual
from benchkit.metrics.pixelwise import to_lab
from benchkit.ops import histogram
from benchkit.training.losses import LOSSES, PRETRAINED
from tests.pictures import smooth_picture
from tests.stand_in import counting


def noisy_pair(height=30, width=40):
    target = torch.stack([smooth_picture(height, width, seed) for seed in (0, 1)])
    return (1.3 * target - 0.15 + 0.03 * torch.randn_like(target)).requires_grad_(), target


def direct_histogram(output, target):
    """Every value's share of all 256 bins."""

    def shares(image):
        steps = torch.sigmoid((image.flatten(2)[..., None] - torch.arange(257) / 256) * 256 * 2.5)
        return steps[..., :-1] - steps[..., 1:]

    joint = shares(output).mT @ shares(target)
    joint = joint / joint.sum((2, 3), keepdim=True) + 1e-30
    independent = joint.sum(3, keepdim=True) * joint.sum(2, keepdim=True)
    return (1 - (joint * (joint / independent).log()).sum((2, 3)) / -(joint * joint.log()).sum((2, 3))).mean()


@pytest.fixture(params=[ops.available_backends()[0], "reference"])
def kernel_and_twin(request):
    with ops.use_backend(request.param):
        yield


def test_the_histogram_loss_equals_the_direct_form(monkeypatch, kernel_and_twin):
    monkeypatch.setattr(histogram, "PIXELS_AT_A_TIME", 500)
    output, target = noisy_pair()
    actual, expected = LOSSES["histogram"](output, target), direct_histogram(output.double(), target.double()).float()
    assert_close(actual, expected, atol=2e-5, rtol=0)
    [gradient], [exact] = (torch.autograd.grad(loss, output) for loss in (actual, expected))
    assert (gradient - exact).norm() < 2e-3 * exact.norm()


def test_the_histogram_loss_sees_an_output_that_lies_wholly_below_its_bins():
    """As that of an untrained model may."""
    output, target = noisy_pair()
    output = output / 100 - 0.06
    kernel, twin = (
        torch.autograd.grad(ops.use_backend(name)(LOSSES["histogram"])(output, target), output)[0]
        for name in (ops.available_backends()[0], "reference")
    )
    assert (kernel - twin).norm() < 1e-3 * twin.norm()


@pytest.mark.parametrize("name", sorted(LOSSES.keys() - PRETRAINED))
def test_a_loss_never_waits_for_the_device_and_its_calls_do_not_grow_with_the_batch(stand_in, name):
    calls = []
    for batch in (2, 2, 4):  # The first use may wait.
        output, target = torch.rand(2, batch, 3, 11, 11).to(stand_in)
        with counting() as counts:
            LOSSES[name](output.requires_grad_(), target).backward()
        calls.append(counts.calls)
    assert not counts.waits and calls[1] == calls[2]


def test_the_histogram_loss_keeps_two_floats_a_value(kernel_and_twin):
    def kept_bytes(side):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.nbytes), lambda _: None):
            LOSSES["histogram"](*noisy_pair(side, side))
        return sum(kept)

    assert 0 < kept_bytes(200) - kept_bytes(100) <= 2 * 4 * (2 * 3 * (200**2 - 100**2))


def test_ssim_l1_equals_a_direct_form(kernel_and_twin):
    output, target = noisy_pair()
    x, y = output.detach().double().numpy(), target.double().numpy()

    def blur(image, sigma):
        return gaussian_filter(image, sigma, mode="constant", radius=16, axes=(2, 3))

    similarity = (2 * blur(x, 8) * blur(y, 8) + 1e-4) / (blur(x, 8) ** 2 + blur(y, 8) ** 2 + 1e-4)
    for sigma in (0.5, 1, 2, 4, 8):
        xy, xx, yy = (blur(a * b, sigma) - blur(a, sigma) * blur(b, sigma) for a, b in ((x, y), (x, x), (y, y)))
        similarity *= (2 * xy + 9e-4) / (xx + yy + 9e-4)
    expected = 0.025 * (1 - similarity.mean()) + 0.975 * blur(np.abs(x - y), 8).mean()
    assert LOSSES["ssim_l1"](output, target).item() == pytest.approx(expected, abs=1e-6)


def test_delta_e94_equals_that_of_colour_science():
    colour, pair = import_colour(), torch.rand(2, 1, 3, 5, 7)
    output, target = (to_lab(each[0]).movedim(0, -1).numpy() for each in pair)
    assert LOSSES["delta_e94"](*pair) == pytest.approx(colour.difference.delta_E_CIE1994(output, target).mean(), 1e-4)


def test_cosine_and_tv():
    output, target = noisy_pair()
    assert_close(LOSSES["cosine"](output, target), 1 - F.cosine_similarity(output, target).mean())
    ramp = (0.1 * torch.arange(5) + 0.2 * torch.arange(4)[:, None]).expand(1, 3, 4, 5)
    assert LOSSES["tv"](ramp, ramp) == pytest.approx(2 * (0.1**2 + 0.2**2))


@pytest.mark.parametrize("name", sorted(LOSSES.keys() - PRETRAINED))
@pytest.mark.parametrize("value", [0.0, -3.0, 1.0])
def test_a_flat_output_has_finite_gradients(name, value):
    output = torch.full((1, 3, 11, 11), value, requires_grad=True)
    assert torch.autograd.grad(LOSSES[name](output, torch.zeros(1, 3, 11, 11)), output)[0].isfinite().all()


@pytest.mark.parametrize("name", sorted(LOSSES.keys() - PRETRAINED))
def test_a_batch_has_the_mean_loss_of_its_images(name):
    output, target = noisy_pair()
    assert_close(LOSSES[name](output, target), sum(LOSSES[name](output[[i]], target[[i]]) for i in (0, 1)) / 2)


def test_lpips_takes_a_batch_at_once(monkeypatch):
    shapes = [(4, 3, 11, 11), (4, 4, 5, 5), *[(4, 4, 3, 3)] * 3]
    layers = [perceptual.Layer(torch.randn(shape), torch.rand(4), torch.rand(4)) for shape in shapes]
    network = partial(perceptual._distance, layers, 0.5 + torch.rand(2, 3, 1, 1))
    monkeypatch.setattr("benchkit.training.losses.load_lpips", lambda _: network)
    output, target = noisy_pair(40, 50)
    together, apart = LOSSES["lpips"](output, target), sum(LOSSES["lpips"](output[[i]], target[[i]]) for i in (0, 1))
    assert_close(*([loss, *torch.autograd.grad(loss, output)] for loss in (together, apart / 2)))
    output = output.clamp(0, 1)
    assert_close(LOSSES["unsigned_lpips"](output, target), LOSSES["lpips"]((output + 1) / 2, (target + 1) / 2))
