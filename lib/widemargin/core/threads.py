"""Threads for compiled loops and BLAS calls, which release the GIL.

Work is spread by our own threads, each with one BLAS thread. Calls may nest: an inner call uses only the cores that
are idle, so the last of many problems gets the whole machine.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls, so that the controller finds it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


@cache
def core_count() -> int:
    """The cores that this process may use. Spark states a task's share in ``OMP_NUM_THREADS``."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit), cpu_count()) if limit.isdigit() and int(limit) > 0 else cpu_count()


class _Cores:
    """The process's pool, its count of idle cores and its hold on BLAS."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(4 * core_count(), thread_name_prefix="widemargin")
        self.idle = core_count() - 1
        self.blas = ThreadpoolController().select(user_api="blas")
        self.blas_holders = 0
        self.blas_limit: Any = None

    def take(self, wanted: int) -> int:
        with self.lock:
            granted = max(0, min(wanted, self.idle))
            self.idle -= granted
            return granted

    def give(self, count: int) -> None:
        with self.lock:
            self.idle += count


_cores = cache(_Cores)
if hasattr(os, "register_at_fork"):  # Spark forks its workers, and threads do not survive a fork
    os.register_at_fork(after_in_child=_cores.cache_clear)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread until the last concurrent holder leaves. Its idle threads would spin against ours."""
    cores = _cores()
    with cores.lock:
        if cores.blas_holders == 0:
            cores.blas_limit = cores.blas.limit(limits=1)
        cores.blas_holders += 1
    try:
        yield
    finally:
        with cores.lock:
            cores.blas_holders -= 1
            if cores.blas_holders == 0:
                cores.blas_limit.restore_original_limits()


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """``[function(item) for item in items]`` on this thread and the idle cores. An error stops the rest."""
    queue = list(enumerate(items))[::-1]
    cores = _cores()
    helpers = cores.take(len(queue) - 1)
    if not helpers:
        return [function(item) for _, item in reversed(queue)]
    results: list[Any] = [None] * len(queue)

    def work() -> None:
        try:
            while True:
                try:
                    position, item = queue.pop()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            queue.clear()
            cores.give(1)

    with one_blas_thread():
        futures = [cores.pool.submit(copy_context().run, work) for _ in range(helpers)]
        try:
            work()
        finally:
            try:
                wait(futures)
            finally:
                cores.give(-1)  # this thread lent its core while it waited
    for future in futures:
        future.result()
    return results


def slices(count: int, size: int) -> list[slice]:
    """Cut ``range(count)`` into near-equal slices of at most ``size``."""
    parts = -(-count // max(1, size))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def parallel_slices(function: Callable[[slice], R], count: int, cost: float, most: int | None = None) -> list[R]:
    """Call ``function`` on slices of ``range(count)``, of at most ``most`` items each.

    ``cost`` is one item's rough number of multiply-adds. Work too small to repay waking a thread is not split.
    """
    parts = max(1, min(1 + _cores().idle, int(count * cost / 8e6)))
    if most is not None:
        parts *= -(-count // (max(1, most) * parts)) or 1
    return parallel_map(function, slices(count, -(-count // parts)))
