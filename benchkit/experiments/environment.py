"""Finding out what this process runs on."""

import platform
import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from benchkit.devices import why_no_gpu
from benchkit.models.catalog import find_method
from benchkit.ops import backend_name
from benchkit.records.environment import Environment
from benchkit.storage import digest, file_digest, shipped


def describe_environment(device: torch.device) -> Environment:
    packages = ("photo-benchkit", "torch", "numpy", "pyvips")
    return Environment(
        software={"python": platform.python_version()} | {name: version(name) for name in packages},
        system=f"{platform.system()} {platform.machine()}",
        hardware=torch.cuda.get_device_name(device) if device.type == "cuda" else _processor(),
        device=device.type,
        threads=torch.get_num_threads(),
        backend=backend_name(device),
    )


def describe_choice(device: torch.device, asked: str | None) -> str:
    """Where a command computes, and why not on a GPU unless that was `asked`."""
    where = f"Running on {device} ({describe_environment(device).machine})."
    return f"{where} No GPU: {why_no_gpu()}." if device.type == "cpu" and asked is None else where


def describe_engine() -> str:
    """The digest of what all models run on. `identity` is nothing but the inference that they share."""
    kernels = [*shipped("cuda").iterdir()]
    kernels += [Path(spec.origin)] if (spec := find_spec("benchkit.ops._cpu")) and spec.origin else []
    releases = [version("photo-benchkit"), version("torch")]
    return digest([releases, find_method("identity").source_now(), sorted(map(file_digest, kernels))])[:12]


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(.+?)\s*: (.*)", cpuinfo.read_text(), re.MULTILINE)) if cpuinfo.exists() else {}
    name = facts.get("model name") or platform.processor() or platform.machine()
    # A virtual machine may give only a brand, which spans years of processors.
    is_vague = "cpu family" in facts and not re.search(r"\d", name)
    return f"{name} (family {facts['cpu family']}, model {facts['model']})" if is_vague else name
