"""Spreading work over threads, or over whatever stands in for them."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from kmeans_pg.errors import OptionError

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")
N = TypeVar("N", bound=np.generic)

MOST_THREADS = 1024
CHUNK = 2**14  # Rows.

# What runs `run_tasks` in place of this machine's threads.
executor: ContextVar[Callable[..., list[Any]] | None] = ContextVar("executor", default=None)
# One flag for each `in_threads` call that the running code is inside of.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


def thread_count() -> int:
    """KMEANS_PG_THREADS, else the number of cores that this process may use."""
    text = os.environ.get("KMEANS_PG_THREADS", "").strip()
    if not text:
        return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)  # type: ignore[attr-defined]
    if not (text.isdecimal() and 1 <= int(text) <= MOST_THREADS):
        raise OptionError(
            f'KMEANS_PG_THREADS is "{text}".',
            f"Set it to a whole number from 1 to {MOST_THREADS}, or unset it to use every core.",
        )
    return int(text)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Callers fix the items, so threads change no result.

    The caller starts on the first item itself, and idle threads join in. It never waits for
    a thread to come free, so calls may be nested or simultaneous. After an error or Ctrl-C,
    no item starts, and those under way end at their next `checkpoint`.
    """
    todo = list(items)
    if len(todo) < 2:
        checkpoint()
        return list(map(function, todo))
    threads = thread_count()
    results: list[Any] = [None] * len(todo)
    others = iter(range(1, len(todo)))
    errors: list[BaseException] = []
    abandoned = threading.Event()

    def work(turns: Iterable[int]) -> None:
        _abandoned.set((*_abandoned.get(), abandoned))
        try:
            for turn in turns:
                checkpoint()
                results[turn] = function(todo[turn])
        except BaseException as error:
            errors.append(error)
            abandoned.set()

    helpers = []
    try:
        for _ in range(min(threads, len(todo)) - 1):
            helpers.append(_pool(os.getpid(), threads - 1).submit(copy_context().run, work, others))
        copy_context().run(work, chain([0], others))
        started = [helper for helper in helpers if not helper.cancel()]
        while wait(started, 0.1).not_done:  # On Windows, Ctrl-C does not end a wait.
            pass
    finally:
        abandoned.set()
    if errors:
        raise errors[0]
    return results


def side_by_side(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """What two functions return, having run at once. Give the longer first, for others to help."""
    calls: list[Callable[[], Any]] = [first, second]
    one, other = in_threads(lambda call: call(), calls)
    return one, other


def in_chunks(function: Callable[[slice], NDArray[N]], n: int) -> NDArray[N]:
    """Apply NumPy code to n rows on all cores, in pieces whose temporaries stay in the cache."""
    first = function(slice(0, CHUNK))
    whole = np.empty((n, *first.shape[1:]), first.dtype)
    whole[:CHUNK] = first

    def fill(start: int) -> None:
        whole[start : start + CHUNK] = function(slice(start, start + CHUNK))

    in_threads(fill, range(CHUNK, n, CHUNK))
    return whole


def run_tasks(function: Callable[[S, T], R], shared: S, items: Iterable[T]) -> list[R]:
    """`function(shared, item)` for each item, in order: whole fits, each apart from the others.

    Unlike `in_threads`, this may leave the process. The function must be module-level and must
    not change `shared`; arguments and results must be picklable.
    """
    todo, elsewhere = list(items), executor.get()
    if elsewhere and len(todo) > 1:
        return elsewhere(function, shared, todo)
    return in_threads(partial(function, shared), todo)


def checkpoint() -> None:
    """End a task whose caller has given up. Long loops call this, as threads get no Ctrl-C."""
    for flag in _abandoned.get():
        if flag.is_set():
            raise CancelledError


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process has its own pool."""
    return ThreadPoolExecutor(size, thread_name_prefix=f"kmeans_pg-{process}")
