"""Versioned k-means and DBSCAN for PostGIS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kmeans_pg.errors import KMeansPGError

__version__ = "0.2.0.dev0"

# Imported on first use, so that `kmeans-pg --help` pays for neither numba nor SQLAlchemy.
_HOMES = {
    "cluster": "workflows.in_memory",
    "connect": "workflows.database",
    "Database": "workflows.database",
    "Version": "workflows.version",
    "kmeans": "array_api",
    "dbscan": "array_api",
    "hdbscan": "array_api",
    "silhouette": "array_api",
    "regional_frequency": "rainfall.frequency",
}

__all__ = [
    "Database",
    "KMeansPGError",
    "Version",
    "cluster",
    "connect",
    "dbscan",
    "hdbscan",
    "kmeans",
    "regional_frequency",
    "silhouette",
]

if TYPE_CHECKING:
    from kmeans_pg.array_api import dbscan, hdbscan, kmeans, silhouette
    from kmeans_pg.rainfall.frequency import regional_frequency
    from kmeans_pg.workflows.database import Database, connect
    from kmeans_pg.workflows.in_memory import cluster
    from kmeans_pg.workflows.version import Version


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
