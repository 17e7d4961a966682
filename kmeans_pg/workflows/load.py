"""Load files: GHCND's into schema ghcnd, or any other into a table of its own."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.paths import Place, matching, path_of
from kmeans_pg.rainfall import load_daily
from kmeans_pg.readers import formats, ghcnd_kinds, synthetic, tables
from kmeans_pg.readers.files import File
from kmeans_pg.readers.raw_table import Options
from kmeans_pg.store import ghcnd, points_table
from kmeans_pg.store.connection import transaction
from kmeans_pg.store.loading import Changes
from kmeans_pg.words import count


class UnconfirmedError(DataError):
    """The load would remove most of a table, and needs `yes`."""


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
        names = "read", "added", "changed", "unseen", "removed"
        return cls(tables, *(sum(getattr(table, name) for table in tables) for name in names))

    def __str__(self) -> str:
        return "\n".join(map(_describe, self.tables))


@dataclass(frozen=True)
class Loading:
    """What to load, and how: the options of `kmeans-pg load`."""

    files: Sequence[Any] = ()  # Paths, or with `into` a GeoDataFrame.
    download: bool = False
    where: str | None = None
    sync: bool = False
    yes: bool = False
    into: str | None = None
    replace: bool = False
    update: bool = False
    layer: str | None = None
    x: str | int | None = None
    y: str | int | None = None
    wkt: str | int | None = None
    srid: int | str | None = None
    id: str | int | None = None
    day_first: bool | None = None  # False says that the month is first.

    def __post_init__(self) -> None:
        for file in self.files:
            if _is_frame(file) and self.into is None:
                raise OptionError(f"A {type(file).__name__} needs a table.", 'Add into="TABLE".')
            if not isinstance(file, str | PathLike) and not _is_frame(file):
                kind = type(file).__name__
                raise OptionError(f"load takes paths or a GeoDataFrame, not this {kind}.")
        if self.where is not None and not self.download:
            hint = "It picks whose daily records to fetch."
            raise OptionError("--where goes with --download.", hint)
        if self.into is None:
            if stray := [name for name, value in asdict(self.reading).items() if value is not None]:
                raise OptionError(f"--{stray[0].replace('_', '-')} goes with --into TABLE.")
            if self.replace:
                raise OptionError("--replace goes with --into TABLE.", "Did you mean --sync?")
            if self.update:
                hint = "GHCND's tables are always updated."
                raise OptionError("--update goes with --into TABLE.", hint)
            if not self.files and not self.download:
                raise OptionError("There is nothing to load.", "Name a file, or pass --download.")
        elif len(self.files) != 1 or self.download:
            raise OptionError("--into takes one file, and no --download.")
        elif self.sync and not self.update:
            raise OptionError("With --into, --sync goes with --update.")
        elif self.update and self.replace:
            raise OptionError("--update keeps the table, and --replace drops it.", "Choose one.")
        elif (self.x is None) != (self.y is None):
            raise OptionError("--x and --y go together.")
        elif self.x is not None and self.wkt is not None:
            raise OptionError("--wkt takes the place of --x and --y.", "Choose one way.")

    @property
    def reading(self) -> Options:
        given = self.layer, self.x, self.y, self.wkt, self.id
        layer, x, y, wkt, id = (None if name is None else str(name) for name in given)
        return Options(layer, x, y, wkt, _srid(self.srid), id, self.day_first)

    @property
    def mode(self) -> points_table.Mode:
        if self.update:
            return "sync" if self.sync else "update"
        return "replace" if self.replace else "create"

    def apply(self, engine: Engine) -> LoadReport:
        """Load in one transaction: if any line is bad, nothing is loaded.

        The daily records that `where` picks come in a second one.
        """
        if self.into is not None:
            return LoadReport.of([_load_table(engine, self, self.into, self.mode)])
        if self.where is None:
            return LoadReport.of(_load_ghcnd(engine, self))
        load_daily.select(engine, self.where)  # A bad filter shows before the long download.
        return LoadReport.of([*_load_ghcnd(engine, self), load_daily.download(engine, self.where)])


def load(engine: Engine, *files: Any, **options: Any) -> LoadReport:
    return Loading(files, **options).apply(engine)


def refresh(engine: Engine, source: Any, into: str, id: str | None = None) -> LoadReport:
    """Make a table hold what a first load of the source would. Its views and grants stay."""
    return LoadReport.of([_load_table(engine, Loading([source], into=into, id=id), into, "mirror")])


def is_data_file(name: Place) -> bool:
    """Whether this names an existing file with the ending of a format that can be loaded."""
    return formats.is_data_file(path_of(name))


def _is_frame(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def _srid(given: int | str | None) -> int | None:
    if given is None:
        return None
    if not (match := re.fullmatch(r"(?:EPSG:)?([0-9]{1,9})", str(given).strip().upper())):
        raise OptionError(f'--srid "{given}" is no EPSG code.', "Write it as 32614 or EPSG:32614.")
    return int(match[1])


def _load_table(engine: Engine, asked: Loading, into: str, mode: points_table.Mode) -> Changes:
    with transaction(engine, read_only=True) as connection:
        target = points_table.target_of(connection, into, mode)  # Before the long read.
    if _is_frame(source := asked.files[0]):
        from kmeans_pg.readers import frames

        rows = tables.build(frames.read(source), asked.reading, target)
    else:
        path, *others = matching(source)
        if others:
            raise OptionError(f"--into takes one file, and {source} matches {len(others) + 1:,}.")
        rows = formats.read(path, asked.reading, target)
    with transaction(engine) as connection:
        changes = points_table.store(connection, into, rows, mode)
        if asked.sync and not asked.yes:
            _check_removals([changes])
        return changes


def _load_ghcnd(engine: Engine, asked: Loading) -> list[Changes]:
    with ExitStack() as stack:
        found = list(ghcnd_kinds.recognise(chain(*map(matching, asked.files))))
        if asked.download:
            from kmeans_pg.readers import download as noaa

            folder = Path(stack.enter_context(TemporaryDirectory(prefix="kmeans-pg-")))
            found[:0] = map(ghcnd_kinds.identify, noaa.download(noaa.LISTS, folder))
        connection = stack.enter_context(transaction(engine))
        filled = dict.fromkeys(kind.table for _, kind in found)
        lists = [table for table in filled if table != ghcnd_kinds.DAILY]
        changes = [
            ghcnd.merge(connection, table, _batches(found, table), asked.sync) for table in lists
        ]
        if not asked.yes:
            _check_removals(changes)
        if ghcnd_kinds.DAILY in filled:  # Last, so that it knows which stations are listed.
            changes.append(load_daily.merge(connection, _batches(found, ghcnd_kinds.DAILY)))
        return changes


def _check_removals(tables: list[Changes]) -> None:
    """Undo the load if most of a table would go, as the file is then likely a partial list."""
    losses = [
        f"{changes.removed:,} of the {changes.stored:,} rows of {changes.table}"
        for changes in tables
        if changes.removed > changes.stored / 2
    ]
    if losses:
        raise UnconfirmedError(
            f"--sync would remove {' and '.join(losses)}.",
            "Nothing was loaded. To keep those rows, leave out --sync. "
            "To remove them, add --yes (in Python, yes=True).",
        )


def _batches(found: list[tuple[File, ghcnd_kinds.Kind]], table: str) -> Iterator[Any]:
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
    changes, unit = (changes.stations, "station") if changes.stations else (changes, "row")
    counts = (
        f"{count(changes.read, unit)} read, {changes.added:,} added, {changes.changed:,} changed"
    )
    if changes.removed:
        counts += f", {changes.removed:,} removed"
    elif changes.unseen:
        counts += f", {changes.unseen:,} not seen and kept (--sync removes them)"
    return f"{changes.table}: {counts}."
