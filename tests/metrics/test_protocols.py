import json
import math

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import color, metrics

import benchkit
from benchkit.errors import BenchkitError
from benchkit.metrics import pixelwise, ssim, strips
from benchkit.metrics.protocols import PROTOCOLS
from benchkit.ops import from_float
from tests.pictures import read_codes, smooth_picture

pytestmark = pytest.mark.filterwarnings("ignore:no LPIPS")
TOLERANCES = {"psnr": 1e-4, "ssim": 1e-4, "lpips": 1e-4, "delta_e": 0.02, "delta_e2000": 0.02}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("index", range(4))
def test_golden_values(shared, with_lpips, protocol, index):
    case = json.loads((shared / "golden/metrics.json").read_text())[index]
    images = [read_codes(shared / case[role]) for role in ("output", "target")]
    if "swapped" in case["arrangement"]:
        images = [image.transpose(2, 3) for image in images]
    if "repeated" in case["arrangement"]:
        images = [image.repeat_interleave(2, 2).repeat_interleave(2, 3) for image in images]
    expected = {metric: pytest.approx(case[protocol][metric], abs=limit) for metric, limit in TOLERANCES.items()}
    assert benchkit.score(*images, protocol) == expected


@given(height=st.integers(11, 400), width=st.integers(11, 300), noise=st.floats(0.002, 0.5), seed=st.integers(0, 99))
def test_metrics_match_scikit_image(height, width, noise, seed):
    torch.manual_seed(seed)
    target = smooth_picture(height, width, seed)
    output = (target + noise * torch.randn_like(target)).clamp(0, 1)
    x, y = (image.permute(1, 2, 0).double().numpy() for image in (output, target))
    labs, common = (color.rgb2lab(x), color.rgb2lab(y)), {"channel_axis": 2, "data_range": 1}
    gaussian = metrics.structural_similarity(x, y, gaussian_weights=True, use_sample_covariance=False, **common)
    assert pixelwise.psnr(output, target) == pytest.approx(metrics.peak_signal_noise_ratio(y, x), abs=1e-4)
    assert ssim.gaussian_ssim(output, target) == pytest.approx(gaussian, abs=2e-5)
    assert ssim.uniform_ssim(output, target) == pytest.approx(metrics.structural_similarity(x, y, **common), abs=2e-5)
    assert pixelwise.delta_e(output, target) == pytest.approx(color.deltaE_cie76(*labs).mean(), abs=0.01)
    assert pixelwise.delta_e2000(output, target) == pytest.approx(color.deltaE_ciede2000(*labs).mean(), abs=0.01)


def test_ciede2000_is_right_for_every_pair_of_hues_and_for_greys():
    labs = np.random.default_rng(0).uniform([0, -100, -100], [100, 100, 100], (2, 5000, 3))
    labs[0, :100, 1:] = labs[1, 50:150, 1:] = 0
    actual = pixelwise.ciede2000(*torch.from_numpy(labs).transpose(1, 2))
    np.testing.assert_allclose(actual, color.deltaE_ciede2000(*labs), atol=1e-6)


def test_strips_do_not_change_a_score(monkeypatch):
    output, target = torch.rand(2, 3, 131, 40)
    whole = benchkit.score(output, target)
    monkeypatch.setattr(strips, "CPU_PIXELS", 1)
    assert benchkit.score(output, target) == pytest.approx(whole, abs=1e-4)


def test_only_neurop_leaves_outputs_unrounded():
    target = from_float(smooth_picture(20, 20) * 0.9, torch.uint8)
    output = (target + 0.255) / 255
    assert benchkit.score(output, target)["psnr"] == math.inf
    assert benchkit.score(output, target, "neurop")["psnr"] == pytest.approx(60, abs=0.01)


def test_a_batch_scores_the_mean_of_its_images():
    outputs, targets = torch.rand(2, 2, 3, 20, 20)
    each = [benchkit.score(output, target)["psnr"] for output, target in zip(outputs, targets, strict=True)]
    assert benchkit.score(outputs, targets)["psnr"] == pytest.approx(sum(each) / 2)


@pytest.mark.parametrize(
    ("output", "target", "message"),
    [
        (torch.rand(3, 20, 20), torch.rand(3, 20, 21), "shapes"),
        (torch.rand(20, 20, 5), torch.rand(20, 20, 5), "shape"),
        (torch.rand(3, 10, 20), torch.rand(3, 10, 20), "too small"),
        (torch.full((3, 20, 20), math.nan), torch.rand(3, 20, 20), "NaN"),
        (torch.rand(3, 20, 20), torch.rand(3, 20, 20) * 255, r"not within \[0, 1\]"),
    ],
)
def test_what_has_no_score_is_refused(output, target, message):
    with pytest.raises(BenchkitError, match=message):
        benchkit.score(output, target)


def test_lpips_is_never_computed_from_other_weights(shared, monkeypatch):
    real = safetensors.torch.load_file(shared / "data/lpips/alexnet_features.safetensors")
    safetensors.torch.save_file({key: torch.randn_like(value) for key, value in real.items()}, "random.safetensors")
    monkeypatch.setenv("BENCHKIT_LPIPS_WEIGHTS", "random.safetensors")
    with pytest.warns(UserWarning, match="not the backbone"):
        assert benchkit.score(*torch.rand(2, 3, 40, 40))["lpips"] is None
