"""How kernels are compiled, and kept in numba's cache."""

import hashlib
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import Lock
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from kmeans_pg import progress

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile a function on first use. It runs without the GIL, and is cached on disk.

    Ctrl-C waits for a kernel to return, so give each call well under a second of work.
    """
    # numba notices an edit only of a kernel's own file. It names the cache's files after the
    # function, so a hash in that name makes it notice those of helpers and constants too.
    fingerprint = _fingerprint(function.__module__)
    function.__qualname__ += f"_{fingerprint}"
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        compiled: Any = jit(cache=True)
    except RuntimeError:  # No folder can be written: every process compiles for itself.
        return cast(F, jit())
    if hasattr(compiled, "stats"):  # Not under NUMBA_DISABLE_JIT.
        _clean(compiled.stats.cache_path, Path(function.__code__.co_filename).stem, fingerprint)
    return cast(F, compiled)


def inline(function: F) -> F:
    """A small helper of kernels."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


@cache
def _clean(folder: str, module: str, fingerprint: str) -> None:
    """Delete a module's code of earlier edits, and any file that a power cut left empty."""
    for file in Path(folder).glob(f"{module}.*.nb[ic]"):
        with suppress(OSError):
            if fingerprint not in file.name or not file.stat().st_size:
                file.unlink()


@cache
def _fingerprint(name: str) -> str:
    """A hash of a module's text and numbers, and of the modules of its package that it uses."""
    package = name.partition(".")[0] + "."
    digest = hashlib.sha256()
    names = [name]
    for module in map(sys.modules.__getitem__, names):
        digest.update(Path(module.__file__ or "").read_bytes())
        for key, value in list(vars(module).items()):
            home = getattr(value, "__name__" if type(value) is ModuleType else "__module__", "")
            if home == f"{module.__name__}.{key}":
                continue  # A package holds whichever of its modules happen to have been imported.
            if isinstance(value, int | float):
                digest.update(repr(value).encode())
            elif str(home).startswith(package) and home not in names:
                names.append(home)
    return digest.hexdigest()[:16]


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


class _Clock(event.Listener):
    """Stands still while any thread compiles, saves or loads a kernel."""

    def __init__(self) -> None:
        self._lock, self._holds, self._stopped_at, self._lost = Lock(), 0, 0.0, 0.0

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._holds else time.perf_counter()) - self._lost

    def on_start(self, event: Any) -> None:
        with self._lock:
            if not self._holds:
                self._stopped_at = time.perf_counter()
            self._holds += 1

    def on_end(self, event: Any) -> None:
        with self._lock:
            if self._holds == 1:
                self._lost += time.perf_counter() - self._stopped_at
            self._holds = max(self._holds - 1, 0)


clock = _Clock()

event.register("numba:compile", _CompileNotice())
event.register("numba:compiler_lock", clock)
