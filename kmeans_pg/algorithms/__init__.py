"""The algorithms that a spec can name. A new one is a module here, and a line in `REGISTERED`.

The command line imports these to list their options, so they load `compute` only as they use it.
"""

from typing import Any

from kmeans_pg.algorithms.column import Column
from kmeans_pg.algorithms.contiguous import Contiguous
from kmeans_pg.algorithms.dbscan import DBSCAN
from kmeans_pg.algorithms.hdbscan import HDBSCAN
from kmeans_pg.algorithms.interface import Algorithm, Capability, Clustering
from kmeans_pg.algorithms.kmeans import KMeans
from kmeans_pg.options import names, options_of
from kmeans_pg.words import and_list

__all__ = [
    "HDBSCAN",
    "REGISTERED",
    "Algorithm",
    "Capability",
    "Clustering",
    "KMeans",
    "make",
    "title_of",
    "users_of",
]

REGISTERED: dict[str, type[Algorithm]] = {
    "kmeans": KMeans,
    "dbscan": DBSCAN,
    "hdbscan": HDBSCAN,
    "contiguous": Contiguous,
    "column": Column,
}


def make(name: str, options: dict[str, Any] | None = None) -> Algorithm:
    """The algorithm "kmeans", or "column:state", with those of the options that are its own."""
    stem, _, column = name.partition(":")
    kind = REGISTERED[stem]
    own = {option: value for option, value in (options or {}).items() if option in options_of(kind)}
    return kind(column or None, **own)


def title_of(algorithm: str) -> str:
    """What prose calls an algorithm."""
    stem, _, column = algorithm.partition(":")
    return REGISTERED[stem].title.format(column=column) if stem in REGISTERED else algorithm


def users_of(option: str) -> list[str]:
    """The algorithms that declare an option."""
    return [name for name, kind in REGISTERED.items() if option in options_of(kind)]


def usage() -> str:
    return and_list([name + ":NAME" * kind.takes_column for name, kind in REGISTERED.items()])


def read_names(value: object) -> tuple[str, ...]:
    """The reader of --algorithms."""
    found = [(stem.lower(), *rest) for stem, *rest in (n.partition(":") for n in names(value))]
    if not found or not all(
        stem in REGISTERED and REGISTERED[stem].takes_column == bool(column) == bool(colon)
        for stem, colon, column in found
    ):
        raise ValueError(f"some of {usage()}")
    return tuple(dict.fromkeys(map("".join, found)))
