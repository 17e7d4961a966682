"""The Python API's front door: a database, with a method for each thing that users do."""

import os
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import Engine

from kmeans_pg import embedded
from kmeans_pg.store import schema
from kmeans_pg.store.connection import make_engine, transaction

if TYPE_CHECKING:
    from kmeans_pg.workflows.load import LoadReport


def connect(target: str | Engine | None = None) -> "Database":
    """Open a libpq URL, conninfo or engine; else KMEANS_PG_DB; else the embedded database."""
    return Database(target or os.environ.get("KMEANS_PG_DB") or None)


class Database:
    """A PostGIS database that holds analyses. Each method is one transaction, or none."""

    def __init__(self, target: str | Engine | None) -> None:
        self._embedded = target is None
        self._engine = make_engine(embedded.start() if target is None else target)
        self._borrowed = self._engine is target

    @cached_property
    def engine(self) -> Engine:
        """The SQLAlchemy engine, once the schemas are known to suit this client."""
        with transaction(self._engine, read_only=True) as connection:
            found = schema.revision(connection)
        if self._embedded and found != schema.REVISION:
            self.init()
        else:
            schema.check(found)
        return self._engine

    def init(self) -> dict[str, str]:
        """Create PostGIS where allowed, and create or upgrade the schemas. Returns the versions."""
        with transaction(self._engine) as connection:
            schema.install(connection)
            return schema.server_versions(connection) | {"schema": schema.REVISION}

    def load(self, *files: str | os.PathLike[str], **options: Any) -> "LoadReport":
        """Load GHCND files and folders, or with `into=` a CSV of points. See docs/loading.md."""
        from kmeans_pg.workflows.load import load

        return load(self.engine, *files, **options)

    def close(self) -> None:
        """Close the connections, unless the engine is the caller's."""
        if not self._borrowed:
            self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()
