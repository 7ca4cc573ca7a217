"""Compiling a kernel source with NVRTC, which needs neither a toolkit nor a GPU."""

import hashlib
import os
import re
import uuid
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import torch


class CudaError(RuntimeError):
    pass


class Build(NamedTuple):
    source: str  # A .cu file's name.
    sample: str  # float32, float16, uint8 or uint16.
    architecture: int  # As in sm_90.


def checked(result: tuple[Any, ...], call: str) -> Any:
    """The value of a cuda-bindings call, which comes after its status."""
    if result[0]:
        raise CudaError(f"{call} failed with {result[0].name}{_mismatch()}")
    return result[1] if len(result) == 2 else result[1:]


def _remedy() -> str:
    return f"install benchkit with its `cuda{_major(torch.version.cuda)}` extra"


def _major(release: str | None) -> str:
    return (release or "").partition(".")[0]


def _mismatch() -> str:
    """A driver that suits PyTorch's CUDA may be too old for what a newer one compiles."""
    ours, theirs = _major(version("cuda-bindings")), _major(torch.version.cuda)
    return f", and cuda-bindings is for CUDA {ours} but PyTorch for {theirs}; {_remedy()}" * (ours != theirs)


@cache
def sources() -> dict[str, bytes]:
    folder = files("benchkit") / "catalog" / "cuda"
    return dict(sorted((file.name, file.read_bytes()) for file in folder.iterdir()))


def kernels_in(text: bytes) -> list[str]:
    return re.findall(r"^KERNEL (\w+)", text.decode(), re.MULTILINE)


def source_of(kernel: str) -> str:
    found = [name for name, text in sources().items() if kernel in kernels_in(text)]
    if len(found) != 1:
        raise CudaError(f"one file in cuda/ must define KERNEL {kernel}, and {len(found)} do")
    return found[0]


@cache
def binding(name: str) -> ModuleType:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise CudaError(f"cuda-bindings did not load ({error}); {_remedy()}") from None


def _nvrtc(call: str, *arguments: object) -> Any:
    function = getattr(binding("nvrtc"), call)
    try:
        result = function(*arguments)
    except RuntimeError as error:  # The library itself is looked for at the first call.
        raise CudaError(f"NVRTC did not load ({str(error)[:100]}); {_remedy()}") from None
    return checked(result, call)


def architectures() -> list[int]:
    return list(_nvrtc("nvrtcGetSupportedArchs"))


def _options(build: Build) -> list[bytes]:
    """A GPU newer than NVRTC gets portable PTX, which its driver finishes."""
    known = max((each for each in architectures() if each <= build.architecture), default=None)
    if known is None:
        raise CudaError(f"sm_{build.architecture} is too old for this NVRTC")
    target = f"sm_{known}" if known == build.architecture else f"compute_{known}"
    return f"-arch={target} -std=c++17 -default-device -Xptxas=-v -DSAMPLE={build.sample}".encode().split()


def compile_source(build: Build) -> tuple[bytes, str]:
    """What the driver loads, and the compiler's log."""

    def read(what: str) -> bytes:
        content = bytes(_nvrtc(f"nvrtcGet{what}Size", program))
        if content:
            _nvrtc(f"nvrtcGet{what}", program, content)
        return content

    options, texts = _options(build), sources()
    names = [name.encode() for name in texts]
    program = _nvrtc("nvrtcCreateProgram", texts[build.source], b"main.cu", len(texts), [*texts.values()], names)
    try:
        _nvrtc("nvrtcCompileProgram", program, len(options), options)
        return read("CUBIN") or read("PTX"), read("ProgramLog").decode().rstrip("\0")
    except CudaError as error:
        raise CudaError(f"{error}: {' '.join(read('ProgramLog').decode().rstrip(chr(0)).split())[:300]}") from None
    finally:
        _nvrtc("nvrtcDestroyProgram", program)


def cached_binary(build: Build) -> bytes:
    """Compiled once for each machine. A file starts with a checksum, and any that fails it is compiled again."""
    key = hashlib.sha256(repr([build, sources(), _options(build), _nvrtc("nvrtcVersion")]).encode()).digest()
    folder = Path(os.environ.get("BENCHKIT_HOME") or torch.hub.get_dir()).expanduser() / "kernels"
    path = folder / f"{build.source}-{build.sample}-{key.hex()[:16]}"

    def checksum(binary: bytes) -> bytes:
        return hashlib.sha256(key + binary).digest()  # With the key, so that another build's file fails too.

    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    binary, _ = compile_source(build)
    with suppress(OSError):  # A read-only home costs only the compiling.
        folder.mkdir(parents=True, exist_ok=True)
        (temporary := folder / f".{uuid.uuid4().hex}").write_bytes(checksum(binary) + binary)
        temporary.replace(path)
    return binary
