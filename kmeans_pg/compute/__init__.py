"""Arrays in, arrays out. A folder is imported when it is first used, as `compute.kmeans`."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["constraints", "dbscan", "hdbscan", "kmeans", "scores", "selection"]

if TYPE_CHECKING:
    from kmeans_pg.compute import constraints, dbscan, hdbscan, kmeans, scores, selection
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
