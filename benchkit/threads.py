"""Work on other threads and processes, which neither piles up nor outlives its use."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(8, CORES)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int = WORKERS
) -> Generator[Result, None, None]:
    """Like `map`, on threads, holding at most two results for each.

    Threads rather than processes, because decoding releases the GIL and libvips does not survive a fork.
    """
    pool = ThreadPoolExecutor(workers)
    try:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def end_with(parent: int) -> None:
    """End this process soon after that one, which cannot see to it if it is killed."""

    def watch() -> None:
        while parent in (each.pid for each in psutil.Process().parents()):  # A launcher may stand between.
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
