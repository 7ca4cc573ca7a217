"""What this installation runs on, and whether its kernels are right."""

import os
from typing import Any

import torch

from benchkit.devices import why_no_gpu
from benchkit.experiments.environment import describe_environment
from benchkit.metrics.perceptual import why_no_lpips
from benchkit.ops import available_backends, backend
from benchkit.ops.self_check import TWIN_DTYPES, find_fault, operators
from benchkit.storage import home


def diagnose() -> dict[str, Any]:
    devices = [backend.CPU, *(torch.device("cuda", index) for index in range(torch.cuda.device_count()))]
    devices += [torch.device("mps")] if torch.backends.mps.is_available() else []
    environment = describe_environment(backend.CPU)
    machines = {str(device): describe_environment(device).machine for device in devices}
    lpips = why_no_lpips(backend.CPU, download=False) or "ready"
    return {
        "software": environment.software | {"cuda": torch.version.cuda or "none", "system": environment.system},
        "devices": machines | ({} if devices[1:] else {"gpu": f"none: {why_no_gpu()}"}),
        "operators": [_examine(operator, device) for device in devices for operator in operators()],
        "data": {"home": str(home().resolve()), "mirror": os.environ.get("BENCHKIT_MIRROR", "none"), "lpips": lpips},
    }


def _examine(operator: str, device: torch.device) -> dict[str, str]:
    row = {"device": str(device), "operator": operator}
    if reason := backend.why_no_kernels(device):
        row |= {"backend": backend.REFERENCE, "self_check": "not needed", "why": f"plain operators: {reason}"}
        if device == backend.CPU:
            return row
        faults = (find_fault(operator, device, dtype, plain=True) for dtype in TWIN_DTYPES)
        fault = next(filter(None, faults), None)
        return row | ({"self_check": "failed", "why": fault} if fault else {"self_check": "passed"})
    kernels, best = backend.kernels(device), available_backends(device)[0]
    for dtype in kernels.dtypes:
        if fault := find_fault(operator, device, dtype):
            return row | {
                "backend": backend.REFERENCE if kernels.needs_check else best,
                "self_check": "failed",
                "why": fault,
            }
    return row | {"backend": best, "self_check": "passed", "why": "the fastest that it can run"}
