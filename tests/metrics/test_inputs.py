"""What `benchkit.score` takes, and what it refuses."""

import io
import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

import benchkit
from benchkit.errors import BenchkitError
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.ops import from_float
from tests.pictures import smooth_picture

pytestmark = pytest.mark.filterwarnings("ignore:no LPIPS")


def pair(seed=0, low=0, high=1):
    target = low + (high - low) * smooth_picture(40, 52, seed)
    noise = torch.randn(target.shape, generator=torch.Generator().manual_seed(seed))
    return (target + 0.03 * (high - low) * noise).clamp(0, 1), target


def last(codes):
    return codes.permute(1, 2, 0).contiguous().numpy()


def tagged(codes):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(last(codes)).save(file := io.BytesIO(), "PNG", icc_profile=profile)
    return Image.open(file)


FORMS = {
    "channels last": last,
    "channels first": lambda codes: codes.numpy(),
    "a batch, channels last": lambda codes: last(codes)[None],
    "reversed from BGR": lambda codes: last(codes.flip(0))[..., ::-1],
    "read-only": lambda codes: np.asarray(Image.fromarray(last(codes))),
    "float64": lambda codes: last(codes) / 255,
    "long double": lambda codes: last(codes).astype(np.longdouble) / 255,
    "big-endian uint16": lambda codes: (last(codes).astype(np.uint16) * 257).astype(">u2"),
    "int64": lambda codes: codes.long(),
    "int16": lambda codes: codes.short(),
    "uint32": lambda codes: last(codes).astype(np.uint32),
    "unsigned long long": lambda codes: last(codes).astype(np.ulonglong),
    "with a gradient": lambda codes: (codes / 255).requires_grad_(),
    "PIL": lambda codes: Image.fromarray(last(codes)),
    "PIL with alpha": lambda codes: Image.fromarray(last(codes)).convert("RGBA"),
    "PIL with a profile": tagged,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_picture_scores_the_same(form):
    output, target = (from_float(each, torch.uint8) for each in pair())
    for protocol in PROTOCOLS:
        expected = pytest.approx(benchkit.score(output, target, protocol), abs=1e-4)
        assert benchkit.score(FORMS[form](output), target, protocol) == expected
        assert benchkit.score(output, FORMS[form](target), protocol) == expected


@pytest.mark.parametrize("mode", ["L", "LA", "P", "1", "YCbCr", "HSV"])
def test_a_pil_image_is_scored_by_its_colours(mode):
    image = Image.fromarray(last(from_float(pair()[1], torch.uint8))).convert(mode)
    assert benchkit.score(image, image.convert("RGB"))["psnr"] == math.inf


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: (x * 65535).long(), "where white is"),
        (lambda x: x.round().long(), "where white is"),
        (lambda x: (x * 255 - 128).int(), "where white is"),
        (lambda x: x.to(torch.complex64), "complex64"),
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: x.tolist(), "list"),
        (lambda x: x.numpy().astype(object), "object"),
        (lambda _: "photo.png", "str"),
        (lambda _: None, "NoneType"),
        (lambda x: x.flatten(), "shape"),
        (lambda x: x[None][:0], "shape"),
        (lambda x: x[None, None], "shape"),
        (lambda x: torch.cat([x, x[:1]]), "alpha"),
        (lambda x: x.index_fill(2, torch.tensor([7]), math.nan), "NaN"),
        (lambda x: x.index_fill(2, torch.tensor([7]), math.inf).half(), "infinite"),
    ],
)
def test_anything_else_is_refused_by_name(spoil, message):
    output, target = pair()
    with pytest.raises(BenchkitError, match=message):
        benchkit.score(spoil(output), target)
    with pytest.raises(BenchkitError, match="the target"):
        benchkit.score(output, spoil(target))


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 0.04), (0.3, 0.7), (0.4, 1)])
@pytest.mark.parametrize(("black", "white"), [(0, 255), (0, 65535), (0, 100), (-1, 1)])
def test_another_range_is_refused_in_dark_flat_and_bright_pictures(low, high, black, white):
    for seed in range(3):
        output, target = pair(seed, low, high)
        scaled_output, scaled_target = (black + (white - black) * each for each in (output, target))
        if (low, high, white) != (0, 0.04, 100):  # Which is only too bright.
            with pytest.raises(BenchkitError, match="the output"):
                benchkit.score(scaled_output, target)
        for each in (output, scaled_output):
            with pytest.raises(BenchkitError, match="the target"):
                benchkit.score(each, scaled_target)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("gain", [1.02, 1.2, 1.6])
def test_an_overshoot_is_clamped(protocol, gain):
    output, target = pair()
    output = (output - 0.5) * gain + 0.5
    output[0, 0, 0], output[1, 3, 3] = 3, -2
    kept = output.clone()
    assert benchkit.score(output, target, protocol) == benchkit.score(output.clamp(0, 1), target, protocol)
    assert torch.equal(output, kept)
