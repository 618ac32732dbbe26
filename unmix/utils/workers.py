"""Running a function over blocks on a bounded pool of threads, in order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and their total."""

BYTES_IN_FLIGHT, KEPT_BYTES = 256 << 20, 32 << 20


class Workers:
    """The threads of this computer, and how many pixels each should read at a time."""

    def __init__(
        self, threads: int | None = None, progress: Progress | None = None, block_pixels: int | None = None
    ) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.count, self.progress, self.block_pixels = threads or cores or 1, progress, block_pixels

    def map(
        self,
        function: Callable[[Shared, Item], Outcome],
        shared: Shared,
        items: Sequence[Item],
        stage: str = "",
        item_bytes: int = 0,
    ) -> Iterator[Outcome]:
        """Yield ``function(shared, item)`` for each item. Large items get fewer threads."""
        report = self.progress if stage and self.progress else lambda *_: None
        report(stage, 0, len(items))
        for done, outcome in enumerate(self._run(function, shared, items, item_bytes), 1):
            yield outcome
            report(stage, done, len(items))

    def _run(self, function: Callable[..., Any], shared: Any, items: Sequence[Any], item_bytes: int) -> Iterator[Any]:
        # Once a large block was freed, glibc keeps free memory for the next tile, where it would fault it in again.
        np.empty(KEPT_BYTES // 2, np.uint8)
        threads = max(1, min(self.count, len(items), BYTES_IN_FLIGHT // max(item_bytes, 1)))
        if threads == 1:
            yield from (function(shared, item) for item in items)
            return
        with ThreadPoolExecutor(threads, "unmix") as pool:
            yield from in_order(lambda item: pool.submit(function, shared, item), items, 2 * threads)


def in_order(submit: Callable[[Item], Any], items: Sequence[Item], ahead: int) -> Iterator[Any]:
    """The results of futures in the items' order, with only so many started and not yet taken."""
    started: deque[Any] = deque()
    try:
        for item in items:
            started.append(submit(item))
            if len(started) >= ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        for future in started:
            future.cancel()


_controller = cache(ThreadpoolController)
_limit_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS from adding threads to ours, which would also make its rounding depend on their number.

    The limit is for the whole process, so only the last caller to leave lifts it.
    """
    with _limit_lock:
        _limits.append(None if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limit_lock:
            if limit := _limits.pop():
                limit.restore_original_limits()
