"""Files, plain or gzipped, and what to say of one that cannot be read."""

import gzip
import zlib
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import StringIO, TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

from kmeans_pg.errors import DataError, NotFoundError

FETCH_AGAIN = "Download or copy it again."
SAVE_AS_UTF8 = 'Save it as UTF-8 text (in Excel, "CSV UTF-8").'

_HEAD, _BLOCK = 1 << 16, 1 << 20  # Characters.
_USE_INTO = "To load it as a table of its own, add --into TABLE."
_BINARY = {
    b"PK\x03\x04": ("a zip archive or a workbook", _USE_INTO),
    b"SQLite format 3\0": ("a GeoPackage or another SQLite database", _USE_INTO),
    b"\0\0\x27\x0a": ("a shapefile", _USE_INTO),
    b"fgb\x03": ("a FlatGeobuf file", _USE_INTO),
    b"PAR1\x15": ("a Parquet file", _USE_INTO),
    b"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "Save it as .xlsx, with no password."),
}
_LOOK_ALIKES = {
    "version https://git-lfs": ("a Git LFS pointer, not the data", "Run `git lfs pull`."),
    "/annex/": ("a git-annex pointer, not the data", "Run `git annex get`."),
    "<?xml": ("XML, not a table", "Of XML formats, --into TABLE reads KML and GPX."),
    "<": ("a web page or XML, not a table", "Download the file itself, not a page about it."),
    "{": ("JSON, not a table", "Of JSON formats, --into TABLE reads GeoJSON."),
}


class BinaryFileError(DataError):
    """The file is of a known format that is not text."""


@dataclass(frozen=True)
class File:
    """A file to load, and what to call it in messages."""

    path: Path
    name: str
    unit: str = "line"  # What messages count: lines, rows or features.
    continued: tuple[int, ...] = ()  # The lines that go on with the row above them.

    @contextmanager
    def open(self, newline: str | None = "", errors: str = "strict") -> Iterator[TextIOWrapper]:
        """The text, unzipped. Line ends are kept, or if `newline` is None made line feeds."""
        try:
            with self.path.open("rb") as raw:
                for signature, (what, mend) in _BINARY.items():
                    if raw.peek(len(signature)).startswith(signature):
                        raise BinaryFileError(f"{self.name} is {what}.", mend)
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                with TextIOWrapper(stream, "utf-8-sig", errors, newline) as text:
                    yield text
        except UnicodeDecodeError as error:
            near = repr(error.object[max(0, error.start - 12) : error.end + 12])[1:]
            problem = f"{self.name} is not UTF-8 text: it has {near}."
            raise DataError(problem, SAVE_AS_UTF8) from None
        except EOFError:
            raise DataError(f"{self.name} is cut off before its end.", FETCH_AGAIN) from None
        except (gzip.BadGzipFile, zlib.error):
            raise DataError(f"{self.name} is a damaged gzip file.", FETCH_AGAIN) from None
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror}.") from None

    @cached_property
    def head(self) -> list[str]:
        """Enough lines to tell what kind of file this is, even if it will prove not to be UTF-8."""
        with self.open(newline=None, errors="replace") as text:
            return list(islice(StringIO(text.read(_HEAD)), 200))

    @cached_property
    def first_lines(self) -> list[bytes]:
        """The same without their ends, for the formats that count in bytes."""
        return "".join(self.head).encode().splitlines()

    def blocks(self, megabytes: int) -> Iterator[str]:
        """The text in blocks of whole lines. A file that is larger, once unzipped, is refused."""
        with self.open() as text:
            limit = megabytes * 1_000_000
            while block := text.read(_BLOCK) + text.readline(limit):
                if cast(BinaryIO, text.buffer).tell() > limit:
                    raise DataError(
                        f"{self.name} holds over {megabytes:,} MB, the limit for such a file.",
                        "Import it with ogr2ogr or psql's \\copy, and use `run --from`.",
                    )
                if "\0" in block:  # PostgreSQL cannot store it.
                    text.seek(0)
                    line = next(n for n, line in enumerate(text, 1) if "\0" in line)
                    raise self.error(line, "it holds a zero byte, which is not text", SAVE_AS_UTF8)
                yield block

    def check_not_a_look_alike(self) -> None:
        """Refuse a file that is no table at all, saying what it is."""
        with self.open() as text:
            start = text.read(_HEAD).strip()
        if "\0" in start[:100]:
            raise DataError(f"{self.name} is not UTF-8 text: it has zero bytes.", SAVE_AS_UTF8)
        if not start:
            raise DataError(f"{self.name} is empty.", FETCH_AGAIN)
        for signature, (what, mend) in _LOOK_ALIKES.items():
            if start.startswith(signature):
                raise DataError(f"{self.name} is {what}.", mend)

    def place(self, line: int) -> str:
        return f"{self.unit} {line - bisect(self.continued, line)}"

    def at(self, line: int) -> str:
        return f"{self.name}, {self.place(line)}"

    def error(self, line: int, problem: str, hint: str = "") -> DataError:
        return DataError(
            f"{self.at(line)}: {problem}.", hint or f"Mend or remove that {self.unit}."
        )

    def damaged(self, cause: str) -> DataError:
        return DataError(f"{self.name} is damaged or cut off: {cause.rstrip('.')}.", FETCH_AGAIN)

    def cut_off(self, line: int) -> DataError:
        hint = f"{FETCH_AGAIN} If the line is whole, end it with a line break."
        return self.error(line, "the file seems cut off in mid-line", hint)


def file_at(path: Path) -> File:
    """The file that a user named."""
    if not path.exists():
        raise NotFoundError(f"There is no file {path}.")
    if not path.is_file():
        raise DataError(f"{path} is not an ordinary file.", "Save the data to one, and load that.")
    return File(path, str(path))


def files_in(folder: Path) -> list[File]:
    """The files in and below a folder, by name, without the hidden ones."""
    return [
        File(path, str(path))
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
