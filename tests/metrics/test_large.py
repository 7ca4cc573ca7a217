"""Large pictures are scored a part at a time, with the values of the whole."""

import subprocess
import sys
import warnings

import pytest
import safetensors.torch
import torch

import benchkit
from benchkit.metrics import perceptual, strips
from benchkit.metrics.protocols import PROTOCOLS
from tests.pictures import smooth_picture

pytestmark = pytest.mark.filterwarnings("ignore:no LPIPS")


def test_tiled_lpips_is_the_packages_on_the_whole_picture(shared, with_lpips, monkeypatch):
    import lpips

    with warnings.catch_warnings(action="ignore"):
        whole = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    state = safetensors.torch.load_file(shared / "data/lpips/alexnet_features.safetensors")
    whole.net.load_state_dict({key: state[f"features.{key.partition('.')[2]}"] for key in whole.net.state_dict()})
    monkeypatch.setattr(perceptual, "CPU_TILE", 96)
    for size in [(31, 31), (31, 500), (97, 193), (290, 305), *torch.randint(31, 330, (5, 2)).tolist()]:
        target = smooth_picture(*size)
        output = (target + 0.2 * torch.randn_like(target) * torch.linspace(0, 1, size[1])).clamp(0, 1)
        for signed in (True, False):
            expected = whole(output[None], target[None], normalize=signed).item()
            assert perceptual.lpips(output, target, signed) == pytest.approx(expected, abs=2e-6), size


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_cutting_a_panorama_across_does_not_change_a_score(monkeypatch, protocol):
    output, target = torch.rand(2, 3, 30, 203)
    whole = benchkit.score(output, target, protocol)
    monkeypatch.setattr(strips, "MAX_WIDTH", 50)
    assert benchkit.score(output, target, protocol) == pytest.approx(whole, abs=1e-4)


MEASURE = """
import pathlib, re, torch, benchkit
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) / 1000
output, target = torch.rand(2, 3, 2000, 3000)
output *= 1.1
benchkit.score(output[:, :40, :40], target[:, :40, :40])
before = peak()
assert benchkit.score(output, target, "neurop")["lpips"] > 0
print(peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_scoring_adds_little_memory(with_lpips):
    """LPIPS of these 6 MP as a whole takes about 2 GB."""
    assert float(subprocess.run([sys.executable, "-c", MEASURE], capture_output=True, check=True).stdout) < 400
