"""What every format is read into, before its names, types and key are settled."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from tempfile import TemporaryFile
from typing import BinaryIO

from kmeans_pg.errors import DataError, NotFoundError
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Sheet, quoted

OWN_GEOMETRY = "\0geometry"  # The title of a source's own WKB, which no other column can have.
DATES = frozenset(["date"])
NUMBERS_OR_DATES = frozenset(["number", "date"])

_BYTES_IN_MEMORY = 100_000_000


@dataclass(frozen=True)
class Options:
    """How to read a source: see docs/loading.md."""

    layer: str | None = None
    x: str | None = None
    y: str | None = None
    wkt: str | None = None
    srid: int | None = None
    id: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Source:
    file: File
    # By title: an SQL type, or what else a column of text may prove to be.
    types: dict[str, str | frozenset[str]]
    sheets: Iterable[Sheet] = ()  # With a `Column` under each title. They are read once.
    crs: int | str | None = None
    axes: tuple[str, ...] = ()  # For a table of text, whose header is found by them.
    unless_empty: set[str] = field(default_factory=set)  # Columns that the format makes up.
    unless_index: str | None = None  # A column that the format makes up if it runs 0, 1, 2...
    index: str | None = None  # The first choice of a key.
    promote: bool = False  # As in `Table`.


class Spool:
    """Sheets that can be read again and again. Beyond a size, they wait in a temporary file."""

    def __init__(self) -> None:
        self.held: list[Sheet] = []
        self.size = 0
        self.starts: list[int] = []  # Of the others, in the file.

    @cached_property
    def file(self) -> BinaryIO:
        file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def append(self, sheet: Sheet) -> None:
        self.size += sum(column.nbytes for column in sheet.columns.values())
        if self.size < _BYTES_IN_MEMORY or not self.held:
            self.held.append(sheet)
            return
        try:
            self.starts.append(self.file.tell())
            pickle.dump((sheet.lines, sheet.columns), self.file, pickle.HIGHEST_PROTOCOL)
            self.file.flush()
        except OSError as error:
            problem = f"{sheet.file.name} does not fit in the temporary folder: {error.strerror}."
            raise DataError(problem, "Free some space, or set TMPDIR to another folder.") from None

    def __iter__(self) -> Iterator[Sheet]:
        yield from self.held
        for start in self.starts:
            self.file.seek(start)
            yield Sheet(self.held[0].file, *pickle.load(self.file))


def choose(file: File, what: str, names: list[str], likely: list[str], wanted: str | None) -> str:
    """The layer or sheet that is wanted, or else the only likely one."""
    listed = ", ".join(quoted(name, limit=200) for name in (likely or names)[:40])
    if wanted is not None:
        alike = [name for name in names if name.casefold() == wanted.casefold()]
        if wanted in names or len(alike) == 1:
            return wanted if wanted in names else alike[0]
        raise NotFoundError(f"{file.name} has no {what} {quoted(wanted)}.", f"It has: {listed}.")
    if not likely:
        raise DataError(f"{file.name} has no {what} with any rows.")
    if len(likely) > 1:
        raise DataError(f"{file.name} has several {what}s: {listed}.", "Choose one with --layer.")
    return likely[0]
