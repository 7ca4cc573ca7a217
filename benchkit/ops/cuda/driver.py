"""Loading and launching kernels, in PyTorch's context and on its current stream."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch

from benchkit.ops.cuda.compiler import Build, cached_binary, checked

SOURCES = {"pack": "lut.cu", "lut": "lut.cu", "guide": "guide.cu", "slice": "slice.cu", "resample": "resample.cu"}


def _driver(call: str, *arguments: object) -> Any:
    from cuda.bindings import driver

    return checked(getattr(driver, call)(*arguments), call)


class Gpu:
    def __init__(self, index: int) -> None:
        self.index = index
        self.modules: dict[tuple[str, str], Any] = {}
        self.functions: dict[tuple[str, str], Any] = {}

    def binary(self, source: str, sample: str) -> bytes:
        major, minor = torch.cuda.get_device_capability(self.index)
        return cached_binary(Build(source, sample, 10 * major + minor))

    def stream(self) -> int:
        return torch.cuda.current_stream(self.index).cuda_stream

    @cached_property
    def context(self) -> Any:
        _driver("cuInit", 0)
        return _driver("cuDevicePrimaryCtxRetain", _driver("cuDeviceGet", self.index))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Autograd's threads may have no context yet, and the caller's may be another GPU's."""
        _driver("cuCtxPushCurrent", self.context)
        try:
            yield
        finally:
            _driver("cuCtxPopCurrent")

    def function(self, name: str, sample: str) -> Any:
        if (name, sample) not in self.functions:
            key = SOURCES[name.partition("_")[0]], sample
            if key not in self.modules:
                self.modules[key] = _driver("cuModuleLoadData", self.binary(*key))
            self.functions[name, sample] = _driver("cuModuleGetFunction", self.modules[key], name.encode())
        return self.functions[name, sample]

    def launch(self, name: str, sample: str, blocks: int, threads: int, arguments: Sequence[Sequence[int]]) -> None:
        """Each argument is a run of 64-bit words: a number, a pointer, or a struct of those."""
        packed = [(ctypes.c_int64 * len(words))(*words) for words in arguments]
        pointers = (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, packed))
        with self.current():
            shape = (blocks, 1, 1, threads, 1, 1)
            _driver(
                "cuLaunchKernel", self.function(name, sample), *shape, 0, self.stream(), ctypes.addressof(pointers), 0
            )
