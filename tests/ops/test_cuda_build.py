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


@pytest.mark.parametrize("architecture", [75, 80, 90, "newest"])
def test_every_kernel_compiles_without_local_memory(architecture):
    number = max(compiler.architectures()) if architecture == "newest" else architecture
    builds = [Build(file.name, sample, number) for file in emulator.SOURCES.glob("*.cu") for sample in emulator.SAMPLES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for build, (binary, log) in zip(builds, pool.map(compile_source, builds), strict=True):
            kernels = compiler.sources()[build.source].count(b"\nKERNEL ")
            usage = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", log)
            assert binary.startswith(b"\x7fELF") and usage == [("0", "0", "0")] * kernels, (build, log)


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    assert b".visible .entry resample" in compile_source(SMALL._replace(architecture=990))[0]


def test_a_failure_quotes_the_compiler():
    with pytest.raises(CudaError, match=r"NVRTC_ERROR_COMPILATION.*nonsense"):
        compile_source(SMALL._replace(sample="nonsense"))


def test_the_cache_is_used_shared_and_mended(monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        [binary] = set(pool.map(cached_binary, [SMALL] * 3))
    [path] = (home() / "kernels").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert cached_binary(SMALL) == binary
    monkeypatch.setattr(compiler, "compile_source", lambda _: (b"again", ""))
    assert cached_binary(SMALL) == binary
    monkeypatch.setitem(compiler.sources(), "pixels.cuh", b"edited")
    assert cached_binary(SMALL) == b"again"


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """Runs Python with the emulator in place of a GPU."""
    added = emulator.build(tmp_path_factory.mktemp("emulator")) | {"PYTHONPATH": str(emulator.SOURCES.parent)}
    return lambda *words: subprocess.run(
        [sys.executable, *words], env=os.environ | added, capture_output=True, text=True
    )


def test_the_operators_tests_pass_on_the_cuda_sources_under_address_sanitizer(emulated):
    options = "-m", "pytest", "-q", "--tb=short", "--capture=sys", "-p", "no:cacheprovider", "--ignore", __file__
    result = emulated(*options, "-k", "not (reference or large or well_formed)", Path(__file__).parent)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 90


def test_the_sanitizer_sees_a_write_beyond_a_tensor(emulated):
    script = (
        "import torch, tests.ops.layouts; from benchkit.ops import backend, Curves; image = torch.rand(1, 3, 4, 4);"
        "backend.kernels(image.device).guide_forward(image, Curves.identity(2).pack(), torch.empty(15))"
    )
    assert "heap-buffer-overflow" in emulated("-c", script).stderr
