"""Load files: GHCND's into schema ghcnd, or points into a table of their own."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers import kinds, points, synthetic
from kmeans_pg.readers.files import File, file_at
from kmeans_pg.store import ghcnd, points_table
from kmeans_pg.store.connection import transaction
from kmeans_pg.store.loading import Changes
from kmeans_pg.workflows import daily


@dataclass(frozen=True)
class LoadReport:
    """What a load did. The counts are sums over `tables`."""

    tables: list[Changes]
    read: int
    added: int
    changed: int
    unseen: int
    removed: int

    @classmethod
    def of(cls, tables: list[Changes]) -> "LoadReport":
        counts = ("read", "added", "changed", "unseen", "removed")
        return cls(tables, *(sum(getattr(table, count) for table in tables) for count in counts))

    def __str__(self) -> str:
        return "\n".join(map(_describe, self.tables))


def load(
    engine: Engine,
    *files: str | os.PathLike[str],
    download: bool = False,
    where: str | None = None,
    sync: bool = False,
    into: str | None = None,
    replace: bool = False,
    x: str | None = None,
    y: str | None = None,
    srid: int | None = None,
    id: str | None = None,
) -> LoadReport:
    """Load files and folders in one transaction: if any line is bad, nothing is loaded.

    The daily records that `where` picks come in a second one.
    """
    paths = [Path(file).expanduser() for file in files]
    reading: dict[str, Any] = {"x": x, "y": y, "srid": srid, "id": id}
    if where is not None and not download:
        raise OptionError("--where goes with --download.", "It picks whose daily records to fetch.")
    if into is None:
        if stray := [name for name, value in reading.items() if value is not None]:
            raise OptionError(f"--{stray[0]} goes with --into TABLE.")
        if replace:
            raise OptionError("--replace goes with --into TABLE.", "Did you mean --sync?")
        if not paths and not download:
            raise OptionError("There is nothing to load.", "Name a file, or pass --download.")
        if where is None:
            return LoadReport.of(_load_ghcnd(engine, paths, download, sync))
        daily.select(engine, where)  # A fault in the filter shows before the long download.
        lists = _load_ghcnd(engine, paths, download, sync)
        return LoadReport.of([*lists, daily.download(engine, where)])
    if len(paths) != 1 or download or sync:
        raise OptionError("--into takes one file, and neither --download nor --sync.")
    if (x is None) != (y is None):
        raise OptionError("--x and --y go together.")
    file = file_at(paths[0])
    with transaction(engine, read_only=True) as connection:
        points_table.check_name(connection, into, replace)  # Before the long read.
    rows = points.read(file, **reading)
    progress.step(f"Loading {file.name}")
    with transaction(engine) as connection:
        return LoadReport.of([points_table.create(connection, into, rows, replace)])


def _load_ghcnd(engine: Engine, paths: list[Path], download: bool, sync: bool) -> list[Changes]:
    with ExitStack() as stack:
        found = list(kinds.recognise(paths))
        if download:
            from kmeans_pg.readers import download as noaa

            folder = Path(stack.enter_context(TemporaryDirectory(prefix="kmeans-pg-")))
            found[:0] = map(kinds.identify, noaa.download(noaa.LISTS, folder))
        connection = stack.enter_context(transaction(engine))
        tables = dict.fromkeys(kind.table for _, kind in found)
        lists = [table for table in tables if table != kinds.DAILY]
        changes = [ghcnd.merge(connection, table, _batches(found, table), sync) for table in lists]
        if kinds.DAILY in tables:  # Last, so that it knows which stations are listed.
            changes.append(daily.merge(connection, _batches(found, kinds.DAILY)))
        return changes


def _batches(found: list[tuple[File, kinds.Kind]], table: str) -> Iterator[Any]:
    chosen = [(file, kind) for file, kind in found if kind.table == table]
    for done, (file, kind) in enumerate(chosen):
        progress.step(f"Loading ghcnd.{table}", done, len(chosen))
        for rows in kind.read(File(file.path, file.name)):  # A copy, whose first lines are let go.
            if table == "stations" and synthetic.is_among(rows.columns["id"]):
                raise DataError(
                    f"{file.name} holds the demo's synthetic stations, which are not GHCND's.",
                    "To load them as a table of their own, add --into TABLE.",
                )
            yield rows


def _describe(changes: Changes) -> str:
    counts = f"{changes.read:,} rows read, {changes.added:,} added, {changes.changed:,} changed"
    if changes.removed:
        counts += f", {changes.removed:,} removed"
    elif changes.unseen:
        counts += f", {changes.unseen:,} not seen and kept (--sync removes them)"
    return f"{changes.table}: {counts}."
