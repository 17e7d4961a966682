"""Importing on first use, so that a command pays only for what it needs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

owns_process = False  # The `kmeans-pg` program does. The library must not affect others' imports.


def submodules(package: str) -> Callable[[str], ModuleType]:
    """A `__getattr__` with which `package.module` needs no import of its own."""

    def get(name: str) -> ModuleType:
        if not find_spec(f"{package}.{name}"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return get


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """Have libraries do without an optional module, as if it were not installed."""
    if not owns_process or module in sys.modules:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[module]
