"""LPIPS on AlexNet, and finding its backbone."""

import math
import os
import warnings
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from benchkit.devices import full_precision
from benchkit.download.files import cache_path, fetch
from benchkit.errors import BenchkitError
from benchkit.models.checkpoints import read_tensors
from benchkit.records.stored import damaged
from benchkit.storage import file_digest

ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
ALEXNET_SHA256 = "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02"
# These tell the ImageNet weights from any others of the same shapes, in whatever file they were saved.
_WEIGHT_NORMS = {0: 17.830, 3: 26.145, 6: 28.639, 8: 26.137, 10: 20.503}
_REMEDY = "set BENCHKIT_LPIPS_WEIGHTS to torchvision's ImageNet AlexNet"
MIN_SIDE = 31
TOO_SMALL = f"is under {MIN_SIDE} pixels a side, too small for AlexNet"


def load_lpips(device: torch.device, download: bool = True) -> nn.Module:
    """The network, or a BenchkitError that says why there is none."""
    if named := os.environ.get("BENCHKIT_LPIPS_WEIGHTS"):
        return _build(Path(named).expanduser(), device)
    for known in (cache_path(ALEXNET_URL), Path(torch.hub.get_dir(), "checkpoints", Path(ALEXNET_URL).name)):
        if known.is_file():
            return _build(known, device)
    if not download:
        raise BenchkitError("its AlexNet backbone is not on this machine; `benchkit run` downloads it")
    return _build(fetch(ALEXNET_URL, ALEXNET_SHA256), device)


def why_no_lpips(device: torch.device, download: bool = True) -> str | None:
    try:
        load_lpips(device, download)
    except BenchkitError as error:
        return str(error)
    return None


@cache
def _build(backbone: Path, device: torch.device) -> nn.Module:
    if backbone.name == Path(ALEXNET_URL).name and backbone.is_file() and file_digest(backbone) != ALEXNET_SHA256:
        raise damaged(backbone, "delete it, and it is downloaded again")
    state = read_tensors(backbone, _REMEDY)
    for layer, norm in _WEIGHT_NORMS.items():
        weight = state.get(f"features.{layer}.weight")
        if weight is None or not math.isclose(weight.norm().item(), norm, abs_tol=0.01):
            raise BenchkitError(f"{backbone} is not the backbone that LPIPS was calibrated on; {_REMEDY}")

    from lpips import LPIPS  # Slow to import, and only now sure to be used.

    # `pnet_rand` keeps it from downloading; every random weight is replaced just below.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
        network = LPIPS(net="alex", pnet_rand=True, verbose=False)
    network.net.load_state_dict({key: state[f"features.{key.partition('.')[2]}"] for key in network.net.state_dict()})
    return network.to(device, memory_format=torch.channels_last)


def lpips(output: Tensor, target: Tensor, signed: bool = True) -> float | None:
    """`signed` scales the images to [−1, 1]. None if AlexNet needs a larger image."""
    if min(target.shape[1:]) < MIN_SIDE:
        return None
    with full_precision():
        return load_lpips(output.device)(output[None], target[None], normalize=signed).item()


def unsigned_lpips(output: Tensor, target: Tensor) -> float | None:
    return lpips(output, target, signed=False)
