"""The host's time for an operator on CUDA, with a driver that does nothing. It needs g++ and no GPU."""

import ctypes
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

from benchkit import ops
from benchkit.ops import backend
from benchkit.ops.cuda.driver import Gpu
from benchkit.ops.cuda.launcher import Cuda, as_image

CALLS, ROUNDS = 500, 9
DRIVER = """
#include <string.h>
static int nothing() { return 0; }
static int handle(void** made) { return *made = (void*)8, 0; }
extern "C" int cuGetProcAddress_v2(const char* name, void** function) {
  const bool makes = strstr(name, "Retain") || strstr(name, "CtxGetCurrent") || strstr(name, "cuModule");
  return *function = makes ? (void*)handle : (void*)nothing, 0;
}
"""


class IdleGpu(Gpu):
    def binary(self, source: str, sample: str) -> bytes:
        return b"\0"

    def stream(self) -> int:
        return 0


def microseconds(call: Callable[[], object]) -> float:
    return 1e6 * min(timeit.repeat(call, timer=time.process_time, number=CALLS, repeat=ROUNDS)) / CALLS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libcuda.so.1")
        build = ["g++", "-shared", "-fPIC", "-xc++", "-", f"-Wl,-soname,{library.name}", "-o", str(library)]
        subprocess.run(build, input=DRIVER, text=True, check=True)
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
    cuda = Cuda(IdleGpu)
    cuda.needs_check, backend._kernels["cpu"] = False, {"cuda": cuda}
    image, lut, grid = torch.rand(1, 3, 8, 8), ops.identity_lut(2)[None], torch.rand(1, 12, 2, 2, 2)
    guide, struct = image[:, :1].clone(), as_image(image)
    jobs = {
        "one launch": lambda: cuda.launch("lut_forward", image, (1, 32), struct, (0, 2, 0), False, False, struct),
        "apply_lut, two launches": lambda: ops.apply_lut(image, lut),
        "slice_apply": lambda: ops.slice_apply(grid, guide, image),
        "resize": lambda: ops.resize(image, (4, 4)),
        "torch.add, for scale": lambda: image + image,
    }
    with torch.no_grad():
        for name, job in jobs.items():
            print(f"{name:25} {microseconds(job):6.1f} µs")
