"""What can be shown of the CUDA kernels without a GPU."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchkit.ops.cuda import compiler
from benchkit.ops.cuda.compiler import Build, CudaError, cached_binary, compile_source
from benchkit.storage import home
from tests.ops import emulator

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NVRTC comes with PyTorch only on Linux")
SMALL = Build("resample.cu", "float32", 80)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [75, 80, 90, "newest"])
def test_every_kernel_compiles_without_local_memory(architecture):
    number = max(compiler.architectures()) if architecture == "newest" else architecture
    builds = [Build(file.name, sample, number) for file in emulator.SOURCES.glob("*.cu") for sample in emulator.SAMPLES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for build, (binary, log) in zip(builds, pool.map(compile_source, builds), strict=True):
            kernels = len(compiler.kernels_in(compiler.sources()[build.source]))
            usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log)
            assert binary.startswith(b"\x7fELF") and usage == [("0", "0", "0")] * kernels, (build, log)


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    assert b".visible .entry resample" in compile_source(SMALL._replace(architecture=990))[0]


def test_a_failure_quotes_the_compiler():
    with pytest.raises(CudaError, match=r"NVRTC_ERROR_COMPILATION.*nonsense"):
        compile_source(SMALL._replace(sample="nonsense"))


def test_the_cache_is_used_shared_and_follows_the_sources(monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        [binary] = set(pool.map(cached_binary, [SMALL] * 3))
    assert len(list((home() / "kernels").iterdir())) == 1
    monkeypatch.setattr(compiler, "compile_source", lambda _: (b"again", ""))
    assert cached_binary(SMALL) == binary
    monkeypatch.setitem(compiler.sources(), "pixels.cuh", b"edited")
    assert cached_binary(SMALL) == b"again"


DAMAGE = {
    "cut short": lambda stored, _: stored[:-9],
    "emptied": lambda stored, _: b"",
    "zeroed in the middle": lambda stored, _: stored[:40] + bytes(8) + stored[48:],
    "another build's": lambda _, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_is_compiled_again_and_mended(monkeypatch, damage):
    monkeypatch.setattr(compiler, "compile_source", lambda build: (repr(build).encode(), ""))
    binary, _ = cached_binary(SMALL), cached_binary(SMALL._replace(sample="uint8"))
    path, other = sorted((home() / "kernels").iterdir())
    stored = path.read_bytes()
    path.write_bytes(DAMAGE[damage](stored, other.read_bytes()))
    assert cached_binary(SMALL) == binary and path.read_bytes() == stored


def test_a_kernel_is_found_by_its_name_alone(monkeypatch):
    assert compiler.source_of("pack_lut") == "lut.cu"
    monkeypatch.setitem(compiler.sources(), "copy.cu", compiler.sources()["lut.cu"])
    for name, count in (("pack_lut", 2), ("pack", 0)):
        with pytest.raises(CudaError, match=f"KERNEL {name}, and {count} do"):
            compiler.source_of(name)


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Runs Python with the emulator in place of a GPU."""
    added = emulator.build(tmp_path_factory.mktemp("emulator")) | {"PYTHONPATH": str(emulator.SOURCES.parent)}
    return lambda *words: subprocess.run(
        [sys.executable, *words], env=os.environ | added, capture_output=True, text=True
    )


@pytest.mark.slow
def test_the_operators_tests_pass_on_the_cuda_sources_under_address_sanitizer(emulated):
    options = "-m", "pytest", "-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", "--ignore", __file__
    result = emulated(*options, "-k", "not reference", "-m", "not slow", Path(__file__).parent)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 90


@pytest.mark.slow
def test_the_sanitizer_sees_a_write_beyond_a_tensor(emulated):
    script = (
        "import torch, tests.ops.layouts; from benchkit.ops import backend, guide; image = torch.rand(1, 3, 4, 4);"
        "guide._on_cuda(backend.kernels(image.device), image, guide.Curves.identity(2).pack(), torch.empty(15))"
    )
    assert "heap-buffer-overflow" in emulated("-c", script).stderr
