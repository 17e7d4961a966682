"""Grouping the values of lines by station, element and year."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.rainfall.daily_arrays import (
    MISSING,
    NOT_IN_FILE,
    PRESUMED_ZERO,
    SLOTS,
    VALID_RANGES,
    Days,
    Years,
)
from kmeans_pg.rainfall.readers.lines import BLOCK_BYTES
from kmeans_pg.readers.files import File
from kmeans_pg.records import Flags, Texts

YEARS_AT_ONCE = 100_000  # 74 MB. A by-year file has fewer, so its order of lines costs nothing.

_KEY = np.dtype([("id", "S11"), ("element", "S4"), ("year", "i2")])


class Entries(NamedTuple):
    """n lines that each cover w consecutive days."""

    lines: NDArray[np.intp]
    id: Texts
    element: Texts
    year: NDArray[Any]
    slot: NDArray[Any]  # Of the first day.
    values: NDArray[Any]  # (n, w), like the flags
    presumed: Flags
    failed: Flags


def group_by_year(file: File, batches: Iterable[Entries]) -> Iterator[Years]:
    """Rows for the years that the entries cover. The entries may come in any order."""
    buffer = _YearBuffer(file)
    for entries in batches:
        buffer.add(entries, _usable(file, entries))
        if len(buffer.rows) >= YEARS_AT_ONCE:
            yield buffer.years()
            buffer = _YearBuffer(file)
    if buffer.rows:
        yield buffer.years()


def _usable(file: File, entries: Entries) -> Days:
    """The values as they are stored. One outside its valid range counts as missing."""
    values, is_rain = entries.values, (entries.element == b"PRCP")[:, None]
    limits = np.empty((len(values), 2), np.int16)
    for element, valid_range in VALID_RANGES.items():
        limits[entries.element == element] = valid_range
    possible = (values >= limits[:, :1]) & (values <= limits[:, 1:])
    if (invalid := ~possible & ~entries.failed & (values != MISSING)).any():
        row = invalid.any(axis=1).argmax()
        progress.warn(
            f"{file.name}, line {entries.lines[row]}: {values[invalid][0]:g} is outside the valid "
            f"range of {entries.element[row].decode()}. Such values left out: {invalid.sum():,}."
        )
    days = np.where(possible & ~entries.failed, values, MISSING).astype(np.int16)
    days[entries.presumed & is_rain & (days == 0)] = PRESUMED_ZERO
    return days


class _YearBuffer:
    def __init__(self, file: File) -> None:
        self.file = file
        self.rows: dict[bytes, int] = defaultdict(count().__next__)
        # Room for one more block of short lines. Pages that are never written take no memory.
        self.days = np.empty((YEARS_AT_ONCE + BLOCK_BYTES // 20, SLOTS), "i2")

    def add(self, entries: Entries, days: Days) -> None:
        first = self._rows_of(entries) * SLOTS + entries.slot
        cells, slots = self.days.ravel(), first[:, None] + np.arange(days.shape[1])
        before = cells[slots]
        cells[slots] = days
        conflicts = (np.where(before == NOT_IN_FILE, cells[slots], before) != days).any(axis=1)
        if conflicts.any():
            row = conflicts.argmax()
            month, day = divmod(entries.slot[row], 31)
            date = f"{entries.year[row]}-{month + 1:02}" + f"-{day + 1:02}" * (slots.shape[1] == 1)
            what = f"{entries.element[row].decode()} of {entries.id[row].decode()} for {date}"
            problem = f"another line gives {what} differently"
            raise self.file.error(entries.lines[row], problem, "Keep one of the two lines.")

    def _rows_of(self, entries: Entries) -> NDArray[np.intp]:
        keys = np.empty(len(entries.id), _KEY)
        keys["id"], keys["element"], keys["year"] = entries.id, entries.element, entries.year
        known, packed = len(self.rows), keys.view(f"V{_KEY.itemsize}").tolist()
        rows = np.fromiter(map(self.rows.__getitem__, packed), np.intp, len(packed))
        self.days[known : len(self.rows)] = NOT_IN_FILE
        return rows

    def years(self) -> Years:
        keys = np.frombuffer(b"".join(self.rows), _KEY)
        return Years(keys["id"], keys["element"], keys["year"], self.days[: len(keys)])
