"""How kernels are compiled, and how work is spread over threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")


def kernel(function: F) -> F:
    """Compile a function on first use. It runs without the GIL, and is cached on disk."""
    return cast(F, numba.njit(nogil=True, cache=True, error_model="numpy")(function))


def inline(function: F) -> F:
    """A small helper of kernels."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def thread_count() -> int:
    """KMEANS_PG_THREADS, else the number of cores that this process may use."""
    return int(os.environ.get("KMEANS_PG_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` of each item, in order. Callers fix the items, so threads change no result."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))
