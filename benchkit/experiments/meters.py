"""Measuring the time and the memory of a call."""

import ctypes
import gc
import platform
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import psutil
import torch

from benchkit.records.speeds import Timing

MIN_CALLS, MAX_CALLS = 3, 200
SECONDS_OF_CALLS = 1.0
SECONDS_BETWEEN_LOOKS = 0.0005


def time_once(call: Callable[[], object], device: torch.device) -> float:
    """Milliseconds until the device has finished."""
    if device.type == "cuda":
        stream, (start, end) = torch.cuda.current_stream(device), (torch.cuda.Event(True) for _ in range(2))
        stream.synchronize()
        start.record(stream)
        call()
        end.record(stream)
        end.synchronize()
        return start.elapsed_time(end)
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    started = time.perf_counter()
    call()
    synchronize()
    return 1e3 * (time.perf_counter() - started)


def time_calls(call: Callable[[], object], device: torch.device) -> Timing:
    """After one call to warm up."""
    call()
    times: list[float] = []
    while len(times) < MIN_CALLS or (len(times) < MAX_CALLS and sum(times) < 1e3 * SECONDS_OF_CALLS):
        times.append(time_once(call, device))
    low, median, high = np.percentile(times, [25, 50, 75])
    return Timing(median=median, low=low, high=high, calls=len(times))


@contextmanager
def reusing_memory() -> Iterator[None]:
    """glibc hands freed memory back or keeps it as it happens to lie, which can triple a call's time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    set_option, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
    set_option(mmap_threshold, 32 << 20)
    set_option(trim_threshold, 1 << 30)
    try:
        yield
    finally:
        set_option(trim_threshold, 64 << 20)  # With the other, it is where glibc's own adjustment ends.


def peak_memory(call: Callable[[], object], device: torch.device) -> int:
    """The most bytes that the call holds at once, its result included.

    On CUDA that is PyTorch's own count. Elsewhere it is the growth of the process, whatever allocated it.
    """
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory that it still holds would hide as much new.
    process, finished = psutil.Process(), threading.Event()

    def held() -> int:
        return process.memory_info().rss + (torch.mps.current_allocated_memory() if device.type == "mps" else 0)

    peak = before = held()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(SECONDS_BETWEEN_LOOKS):
            peak = max(peak, held())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        _result = call()
    finally:
        finished.set()
        watcher.join()
    return max(peak, held()) - before
