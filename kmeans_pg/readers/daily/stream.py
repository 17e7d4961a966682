"""What both formats share: lines in blocks, what a value means, and gathering days into years."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.days import MISSING, PRESUMED_ZERO, SLOTS, UNSAID, Days, Years
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted
from kmeans_pg.records import Flags, Texts

BLOCK_BYTES = 1 << 21
YEARS_AT_ONCE = 100_000  # 74 MB. A by-year file has fewer, so its order of lines costs nothing.
MAX_LINE_BYTES = 1000

_SCRAP_OF_DATA = re.compile(rb"PRCP\W+\d|TM(AX|IN)\W+\d|\d{8}.*\d|-9999")
_KEY = np.dtype([("id", "S11"), ("element", "S4"), ("year", "i2")])


class Lines(NamedTuple):
    numbers: NDArray[np.intp]  # From 1.
    texts: list[bytes]


class Entries(NamedTuple):
    """n lines that each speak of w days in a row."""

    lines: NDArray[np.intp]
    id: Texts
    element: Texts
    year: NDArray[Any]
    slot: NDArray[Any]  # Of the first day.
    values: NDArray[Any]  # (n, w), like the flags
    presumed: Flags
    failed: Flags


def blocks(file: File, data: re.Pattern[bytes]) -> Iterator[Lines]:
    """The lines without titles, blank rows and comments. The first to match `data` ends a title."""
    titles = _titles(file, data)
    done, rest = 0, b""
    with file.open() as stream:
        while content := rest + (fresh := stream.read(BLOCK_BYTES)):
            # A last carriage return may yet be followed by its line feed.
            end = max(content.rfind(b"\n"), content.rfind(b"\r", 0, -1)) + 1
            end = end if fresh and len(content) - end <= MAX_LINE_BYTES else len(content)
            texts, rest = content[:end].splitlines(), content[end:]
            _check_lines(file, content, texts, done)
            wanted = _are_data(texts, titles)
            if wanted.any():
                yield Lines(done + 1 + np.flatnonzero(wanted), list(compress(texts, wanted)))
            done += len(texts)
            if done > len(texts):
                progress.step(f"Reading {file.name}: {done:,} lines")


def gather(file: File, batches: Iterable[Entries]) -> Iterator[Years]:
    """Rows for the years that the entries speak of, in whatever order those come."""
    calendar = _Calendar(file)
    for entries in batches:
        calendar.enter(entries, _usable(file, entries))
        if len(calendar.rows) >= YEARS_AT_ONCE:
            yield calendar.years()
            calendar = _Calendar(file)
    if calendar.rows:
        yield calendar.years()


def _usable(file: File, entries: Entries) -> Days:
    """The values as they are stored. One that cannot be weather has as good as failed a check."""
    values, is_rain = entries.values, (entries.element == b"PRCP")[:, None]
    possible = (values >= np.where(is_rain, 0, -1000)) & (values <= np.where(is_rain, 20_000, 1000))
    if (odd := ~possible & ~entries.failed & (values != MISSING)).any():
        progress.warn(
            f"{file.name}, line {entries.lines[odd.any(axis=1)][0]}: {values[odd][0]:g} tenths "
            f"cannot be a day's weather. Such values left out: {odd.sum():,}."
        )
    days = np.where(possible & ~entries.failed, values, MISSING).astype(np.int16)
    days[entries.presumed & is_rain & (days == 0)] = PRESUMED_ZERO
    return days


class _Calendar:
    def __init__(self, file: File) -> None:
        self.file = file
        self.rows: dict[bytes, int] = {}
        # Room for one more block of short lines. Pages that are never written take no memory.
        self.days = np.empty((YEARS_AT_ONCE + (BLOCK_BYTES + MAX_LINE_BYTES) // 20, SLOTS), "i2")

    def enter(self, entries: Entries, days: Days) -> None:
        first = self._rows_of(entries) * SLOTS + entries.slot
        cells, places = self.days.ravel(), first[:, None] + np.arange(days.shape[1])
        before = cells[places]
        cells[places] = days
        clashes = (np.where(before == UNSAID, cells[places], before) != days).any(axis=1)
        if clashes.any():
            row = clashes.argmax()
            month, day = divmod(entries.slot[row], 31)
            date = f"{entries.year[row]}-{month + 1:02}" + f"-{day + 1:02}" * (places.shape[1] == 1)
            what = f"{entries.element[row].decode()} of {entries.id[row].decode()} for {date}"
            problem = f"another line gives {what} differently"
            raise self.file.error(entries.lines[row], problem, "Keep one of the two lines.")

    def _rows_of(self, entries: Entries) -> NDArray[np.intp]:
        keys = np.empty(len(entries.id), _KEY)
        keys["id"], keys["element"], keys["year"] = entries.id, entries.element, entries.year
        rows, known = self.rows, len(self.rows)
        found = [rows.setdefault(key, len(rows)) for key in keys.view(f"V{_KEY.itemsize}").tolist()]
        self.days[known : len(rows)] = UNSAID
        return np.array(found, np.intp)

    def years(self) -> Years:
        keys = np.frombuffer(b"".join(self.rows), _KEY)
        return Years(keys["id"], keys["element"], keys["year"], self.days[: len(keys)])


def _titles(file: File, data: re.Pattern[bytes]) -> set[bytes]:
    """What stands above the data. It may come again further down, where files were joined."""
    titles = set()
    for line in file.first_lines:
        if data.match(line):
            break
        if not _SCRAP_OF_DATA.search(line):
            titles.add(line)
    return titles


def _are_data(texts: list[bytes], titles: set[bytes]) -> Flags:
    return np.array(
        [text.strip(b' \t,;|"')[:1] not in (b"", b"#") and text not in titles for text in texts],
        bool,
    )


def _check_lines(file: File, content: bytes, texts: list[bytes], done: int) -> None:
    if b"\0" not in content and max(map(len, texts), default=0) <= MAX_LINE_BYTES:
        return
    for number, text in enumerate(texts, done + 1):
        if b"\0" in text or len(text) > MAX_LINE_BYTES:
            raise file.error(number, f"{quoted(text)} is not a line of daily records")
