"""Files, plain or gzipped, and what to say of one that cannot be read."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedIOBase
from pathlib import Path

from kmeans_pg.errors import DataError, NotFoundError

FETCH_AGAIN = "Download or copy it again."
SAVE_AS_UTF8 = 'Save it as UTF-8 text (in Excel, "CSV UTF-8").'

_HEAD_BYTES = 1 << 16
_LOOK_ALIKES = {
    b"version https://git-lfs": ("a Git LFS pointer, not the data", "Run `git lfs pull`."),
    b"/annex/": ("a git-annex pointer, not the data", "Run `git annex get`."),
    b"PK\x03\x04": ("a zip archive or a workbook", "Unpack it, or save the sheet as CSV UTF-8."),
    b"<": ("a web page or XML, not a table", "Download the file itself, not a page about it."),
    b"{": ("JSON, not a table", "Import it with ogr2ogr or QGIS, and use `run --from`."),
}


@dataclass(frozen=True)
class File:
    """A file to load, and what to call it in messages."""

    path: Path
    name: str

    @contextmanager
    def open(self) -> Iterator[BufferedIOBase]:
        """A stream of the content, unzipped, and without a byte-order mark."""
        try:
            with self.path.open("rb") as raw:
                stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                if stream.peek(3).startswith(codecs.BOM_UTF8):
                    stream.read(3)
                yield stream
        except EOFError:
            raise DataError(f"{self.name} is cut off before its end.", FETCH_AGAIN) from None
        except (gzip.BadGzipFile, zlib.error):
            raise DataError(f"{self.name} is a damaged gzip file.", FETCH_AGAIN) from None
        except OSError as error:
            raise DataError(f"{self.name} cannot be read: {error.strerror}.") from None

    @cached_property
    def first_lines(self) -> list[bytes]:
        """Enough lines to tell what kind of file this is."""
        with self.open() as stream:
            return stream.read(_HEAD_BYTES).splitlines()[:200]

    def read(self, megabytes: int) -> bytes:
        """The whole content, which must be UTF-8 text of at most this size."""
        limit = megabytes * 1_000_000
        content = b""
        if self.path.stat().st_size <= limit:
            with self.open() as stream:
                content = stream.read(limit + 1)
        if max(len(content), self.path.stat().st_size) > limit:
            raise DataError(
                f"{self.name} holds over {megabytes:,} MB, the limit for such a file.",
                "Import it with ogr2ogr or psql's \\copy, and use `run --from`.",
            )
        self._check_text(content)
        return content

    def check_not_a_look_alike(self) -> None:
        """Refuse a file that is no table at all, saying what it is."""
        start = b"\n".join(self.first_lines).strip()
        if not start:
            raise DataError(f"{self.name} is empty.", FETCH_AGAIN)
        for signature, (what, mend) in _LOOK_ALIKES.items():
            if start.startswith(signature):
                raise DataError(f"{self.name} is {what}.", mend)
        if b"\0" in self.first_lines[0]:
            raise DataError(f"{self.name} is not UTF-8 text.", SAVE_AS_UTF8)

    def _check_text(self, content: bytes) -> None:
        fault, problem = content.find(b"\0"), "it holds a zero byte, which is not text"
        try:
            content.decode()
        except UnicodeDecodeError as error:
            fault, problem = error.start, "it is not UTF-8"
        if fault >= 0:
            raise self.error(len(content[: fault + 1].splitlines()), problem, SAVE_AS_UTF8)

    def error(self, line: int, problem: str, hint: str = "Mend or remove that line.") -> DataError:
        return DataError(f"{self.name}, line {line}: {problem}.", hint)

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
