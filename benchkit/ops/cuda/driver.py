"""Loading and launching kernels, in PyTorch's context and on its current stream."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import torch

from benchkit.ops.cuda.compiler import Build, binding, cached_binary, checked, source_of


def _driver(call: str, *arguments: object) -> Any:
    return checked(getattr(binding("driver"), call)(*arguments), call)


@cache
def _packer(*kinds: type) -> Callable[..., bytes]:
    """As C lays out a struct, padding and all: 32 bits for a float, and 64 for any other number."""
    return struct.Struct("".join("f" if issubclass(kind, float) else "q" for kind in kinds) + "0q").pack


class Gpu:
    def __init__(self, index: int) -> None:
        self.index = index
        self.modules: dict[tuple[str, str], Any] = {}
        self.functions: dict[tuple[str, str], Any] = {}

    def binary(self, source: str, sample: str) -> bytes:
        major, minor = torch.cuda.get_device_capability(self.index)
        return cached_binary(Build(source, sample, 10 * major + minor))

    def stream(self) -> int:
        return torch._C._cuda_getCurrentRawStream(self.index)  # As compiled code does, to spare making a `Stream`.

    @cached_property
    def context(self) -> Any:
        _driver("cuInit", 0)
        return _driver("cuDevicePrimaryCtxRetain", _driver("cuDeviceGet", self.index))

    def load(self, name: str, sample: str) -> Any:
        key = source_of(name), sample
        if key not in self.modules:
            self.modules[key] = _driver("cuModuleLoadData", self.binary(*key))
        self.functions[name, sample] = _driver("cuModuleGetFunction", self.modules[key], name.encode())
        return self.functions[name, sample]

    def launch(self, name: str, sample: str, blocks: int, threads: int, arguments: Sequence[Sequence[float]]) -> None:
        """Each argument is given as the fields of a struct. A lone number or address is a struct of one."""
        pointers = (ctypes.c_char_p * len(arguments))(*[_packer(*map(type, each))(*each) for each in arguments])
        driver, shape = binding("driver"), (blocks, 1, 1, threads, 1, 1)
        # Autograd's threads may have no context yet, and the caller's may be another GPU's.
        checked(driver.cuCtxPushCurrent(self.context), "cuCtxPushCurrent")
        try:
            function = self.functions.get((name, sample)) or self.load(name, sample)
            launched = driver.cuLaunchKernel(function, *shape, 0, self.stream(), ctypes.addressof(pointers), 0)
        finally:
            driver.cuCtxPopCurrent()
        checked(launched, "cuLaunchKernel")
