"""Zips and gzipped files, within limits."""

import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from kmeans_pg.errors import DataError
from kmeans_pg.readers.files import File

MAX_MEGABYTES = 4000
MAX_ENTRIES = 10_000

_UNPACK = "Unpack it yourself, and load what it holds."


@contextmanager
def opened(file: File) -> Iterator[ZipFile]:
    """A zip. Python reads no more of an entry than its stated size, and tests its checksum."""
    with _faults(file), ZipFile(file.path) as archive:
        if len(entries := archive.infolist()) > MAX_ENTRIES:
            raise DataError(f"{file.name} holds over {MAX_ENTRIES:,} files, the limit.", _UNPACK)
        _check_size(file, sum(entry.file_size for entry in entries))
        if any(entry.flag_bits & 1 for entry in entries):
            raise DataError(f"{file.name} needs a password.", _UNPACK)
        yield archive


def gunzip(file: File, path: Path) -> None:
    with _faults(file), gzip.open(file.path) as packed, path.open("wb") as plain:
        while block := packed.read(1 << 20):
            plain.write(block)
            _check_size(file, plain.tell())


def _check_size(file: File, size: int) -> None:
    if size > MAX_MEGABYTES * 1_000_000:
        raise DataError(f"{file.name} unpacks to over {MAX_MEGABYTES:,} MB, the limit.", _UNPACK)


@contextmanager
def _faults(file: File) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (BadZipFile, gzip.BadGzipFile, EOFError, ValueError, zlib.error, lzma.LZMAError):
        raise file.damaged("it cannot be unpacked") from None
    except (NotImplementedError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{file.name} cannot be unpacked: {cause}.", _UNPACK) from None
