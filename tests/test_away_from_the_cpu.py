"""Every method on the stand-in device, which refuses any tensor that was left on the CPU."""

from itertools import product
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import benchkit
from benchkit import ops
from benchkit.data.prepare.folders import prepare_pairs
from benchkit.metrics.protocols import BUILT_IN, PROTOCOLS
from benchkit.metrics.scoring import score_pair
from benchkit.models.catalog import methods
from tests.models.perturbed import light, with_own_weights
from tests.pictures import pictures, read_codes, sample_photo, write_pairs
from tests.stand_in import counting

RECIPES = [(name, each) for name, method in methods().items() for each in method.recipes if "fast" in each]


@pytest.fixture
def there(stand_in):
    """No kernel may give way to its twin, and nothing may need float64, which Apple's GPUs lack."""
    with counting() as counts:
        yield stand_in
    assert counts.calls and torch.float64 not in counts.dtypes and "reference" not in ops.backend_name(stand_in)


@pytest.fixture
def few(tmp_path):
    return prepare_pairs("few", *write_pairs(tmp_path, count=4), test_fraction=0.25)


def briefly(method, recipe, *settings):
    settings += ("operators.epochs=1", "operators.scenes=1") * ("operators" in methods()[method].recipes[recipe])
    changes = "".join(f" --set {each}" for each in ("epochs=1", *settings))
    return f"run --method {method} --dataset few --recipe {recipe} --metric psnr{changes}"


@pytest.fixture
def uncounted(monkeypatch):
    """Multiply-adds are counted from shapes alone, on no device, and that takes longer than these trainings."""
    monkeypatch.setattr("benchkit.experiments.evaluate.usual_counts", lambda *_: {})


@pytest.mark.parametrize(("method", "recipe"), RECIPES)
def test_a_method_trains_and_scores(cli, few, there, uncounted, method, recipe):
    trained = cli.json(f"{briefly(method, recipe)} --device {there}")
    assert trained["environment"]["device"] == there.type and trained["mean"]["psnr"] > 0


def test_weights_are_fine_tuned_averaged_and_validated_as_on_the_cpu(cli, few, there):
    with_own_weights("csrnet")  # It has no dropout, which each device draws in its own way.
    command = briefly("csrnet", "fast", "ema=0.5", "validate.keep=best", "validate.fraction=0.4")
    found, expected = (
        cli.json(f"{command} --init own.safetensors --device {device} --runs {folder}")["mean"]["psnr"]
        for folder, device in (("there", there), ("here", "cpu"))
    )
    assert found == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("method", methods())
def test_a_method_enhances_as_on_the_cpu(cli, few, there, method):
    options = with_own_weights(method) if methods()[method].recipes else f"--method {method}"
    for folder, device in (("here", "cpu"), ("there", there)):
        cli(f"enhance input/p00.png --out {folder} {options} --strength 0.8 --compare --device {device}")
    assert_close(*(read_codes(Path(folder, "p00.png")) for folder in ("here", "there")), atol=1.01 / 255, rtol=0)


@pytest.mark.parametrize("method", methods())
@torch.no_grad()
def test_inference_never_waits(there, method):
    """Nor could it otherwise be replayed as a graph."""
    model = benchkit.load(method, **light(method)).to(there)
    for dtype in (torch.float32, torch.float16, torch.uint8, torch.uint16):
        model(image := ops.from_float(pictures(1, 16, 24), dtype).to(there))
        with counting() as counts:
            assert model(image).dtype == dtype
        assert not counts.waits


@pytest.mark.slow
def test_every_metric_scores_as_on_the_cpu(with_lpips, there):
    target = sample_photo()[:, :200, :200]
    output, metrics = ops.to_float(target) ** 1.2, dict(BUILT_IN)
    mask = (target[:1] > 128).to(torch.uint8) * 255
    expected = score_pair(output, target, PROTOCOLS, metrics, "a photo", mask)
    found = score_pair(output.to(there), target.to(there), PROTOCOLS, metrics, "a photo", mask.to(there))
    for protocol, name in product(PROTOCOLS, metrics):
        assert found[protocol][name] == pytest.approx(expected[protocol][name], rel=1e-4)
