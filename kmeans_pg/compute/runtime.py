"""How kernels are compiled, and how work is spread over threads."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.core.runtime.nrt import rtsys

from kmeans_pg import progress
from kmeans_pg.errors import OptionError

F = TypeVar("F", bound=Callable[..., Any])
S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 1024

# What runs `run_tasks` in place of this machine's threads.
executor: ContextVar[Callable[..., list[Any]] | None] = ContextVar("executor", default=None)
# One flag for each `in_threads` call that the running code is inside of.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())


def kernel(function: F) -> F:
    """Compile a function on first use. It runs without the GIL, and is cached on disk.

    Ctrl-C waits for a kernel to return, so give each call well under a second of work.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder can be written: every process compiles for itself.
        compiled._cache = _DiskCache(function)
    return cast(F, compiled)


def inline(function: F) -> F:
    """A small helper of kernels."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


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

    The caller works through the items itself, and idle threads join in. It never waits for
    a thread to come free, so calls may be nested or simultaneous. After an error or Ctrl-C,
    no item starts, and those under way end at their next `checkpoint`.
    """
    todo, threads = list(items), thread_count()
    if len(todo) == 1:
        checkpoint()
        return [function(todo[0])]
    results: list[Any] = [None] * len(todo)
    turns = iter(range(len(todo)))
    errors: list[BaseException] = []
    abandoned = threading.Event()

    def work() -> None:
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
            helpers.append(_pool(os.getpid(), threads - 1).submit(copy_context().run, work))
        copy_context().run(work)
        wait([helper for helper in helpers if not helper.cancel()])
    finally:
        abandoned.set()
    if errors:
        raise errors[0]
    return results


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


class _DiskCache(caching.FunctionCache):
    """numba's cache watches only a kernel's own file. This one watches what that imports, too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # The version is compared before anything else in the index is unpickled.
        self._cache_file._version += _fingerprint(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole library, and SciPy's BLAS, which takes longer than
        # most runs. Compiled code needs only the allocator; a compilation imports the rest itself.
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs the next run time, and this one nothing.
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's text and numbers, and of the modules of its package that it uses."""
    package = name.partition(".")[0] + "."
    digest = hashlib.sha256()
    names = [name]
    for module in map(sys.modules.__getitem__, names):
        digest.update(Path(module.__file__ or "").read_bytes())
        for value in list(vars(module).values()):
            home = getattr(value, "__name__" if type(value) is ModuleType else "__module__", "")
            if isinstance(value, int | float):
                digest.update(repr(value).encode())
            elif str(home).startswith(package) and home not in names:
                names.append(home)
    return digest.hexdigest()


class _CompileNotice(event.Listener):
    """Explains, once, why the first run is slow."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].__module__.startswith("kmeans_pg."):
            self.said = True
            # Not as a note, which a version would keep.
            progress.log.info("Compiling for this machine, as each kind of run needs once.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
