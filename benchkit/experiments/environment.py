"""The software and hardware that a figure came from."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import torch

from benchkit.ops import backend_name
from benchkit.storage import Fields


class Environment(Fields):
    software: dict[str, str]
    system: str
    hardware: str
    threads: int
    backend: str


def describe_environment(device: torch.device) -> Environment:
    packages = ("photo-benchkit", "torch", "numpy", "pyvips")
    return Environment(
        software={"python": platform.python_version()} | {name: version(name) for name in packages},
        system=f"{platform.system()} {platform.machine()}",
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        threads=torch.get_num_threads(),
        backend=backend_name(device),
    )


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return named[1] if named else platform.processor() or platform.machine()
