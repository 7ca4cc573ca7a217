"""The CUDA sources on the CPU, behind the real launcher and the real cuda-bindings."""

import ctypes
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchkit.ops import backend
from benchkit.ops.cuda.compiler import kernels_in
from benchkit.ops.cuda.driver import Gpu
from benchkit.ops.cuda.launcher import Cuda

HERE = Path(__file__).parent
SOURCES = HERE.parents[2] / "cuda"
ECHO = HERE.parent / "echo.cu"
SAMPLES = [str(dtype).removeprefix("torch.") for dtype in Cuda.dtypes]
# Misaligned words are an error on a GPU. Stacks go unchecked, as the sanitizer cannot follow the fibers.
SANITIZE = ["-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all", "--param=asan-stack=0"]


def build(folder):
    """Compile the driver and the kernels, and return the environment in which a process can load them."""
    lines = [f'#include "{path}"' for path in (HERE / "device.h", *sorted(SOURCES.glob("*.cuh")))]
    for file in (*sorted(SOURCES.glob("*.cu")), ECHO):  # NVRTC builds each alone, so their names may clash.
        entries = (f"ENTRY({name})" for name in kernels_in(file.read_bytes()))
        lines += [f"namespace {file.stem}_cu {{", f'#include "{file}"', *entries, "}"]
    (folder / "all.cpp").write_text("\n".join(lines))
    jobs = [[HERE / "driver.cpp", "-O2", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]]
    options = [folder / "all.cpp", "-Og", "-I", SOURCES, *SANITIZE]
    jobs += [[*options, f"-DSAMPLE={each}", "-o", folder / each] for each in SAMPLES]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda job: subprocess.run(["g++", "-std=c++17", "-shared", "-fPIC", *job], check=True), jobs))
    runtimes = (subprocess.getoutput(f"g++ -print-file-name={name}") for name in ("libasan.so", "libstdc++.so"))
    return {
        "BENCHKIT_TEST_EMULATOR": str(folder),
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:alloc_dealloc_mismatch=0",
        "PYTHONMALLOC": "malloc",
    }


class EmulatedGpu(Gpu):
    def binary(self, source, sample):
        return os.fsencode(Path(os.environ["BENCHKIT_TEST_EMULATOR"], sample)) + b"\0"

    def stream(self):
        return 0


def install():
    """From now on, tensors on the CPU go to the CUDA kernels."""
    ctypes.CDLL(f"{os.environ['BENCHKIT_TEST_EMULATOR']}/libcuda.so.1", ctypes.RTLD_GLOBAL)
    backend._kernels["cpu"] = {"cuda": Cuda(EmulatedGpu)}
