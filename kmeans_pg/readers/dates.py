"""Dates and timestamps in their usual spellings.

Cells that differ only in their digits share a layout, so each layout is matched just once.
"""

import re
from collections.abc import Container, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import Cells, Sheet, is_filled, quoted
from kmeans_pg.records import Flags
from kmeans_pg.tabular import days_in

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length].encode(): number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, None)
}
_NAME = rf"(?P<name>{b'|'.join(_MONTH_NUMBERS).decode()})\.?"
_DAY, _YEAR = r"(?P<day>\d\d?)(st|nd|rd|th|\.)?", r"(?P<year>\d\d(\d\d)?)"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"((T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<fraction>\d{1,9}))?)?"
    r"((\s|\xe2\x80\xaf)?(?P<half>[AP])\.?M\.?)?"
    r" ?(?P<zone>Z|UTC|GMT|(UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?"
)
_SPELLINGS = [
    re.compile(f"{_WEEKDAY}{date}{_TIME}".encode(), re.IGNORECASE)
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?P<month>\d\d?)(?P<mark>[-/.]) ?(?P<day>\d\d?)(?P=mark) ?{_YEAR}",  # Or day first.
        rf"{_DAY}[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_TO_LAYOUT = bytes.maketrans(b"123456789", b"000000000")
_FIRST_YEAR = 1969  # Of those that two digits stand for, as in POSIX.
_SAY_ORDER = "To read it as dates, load it with --day-first or --month-first."


def is_date(cell: bytes) -> bool:
    return _match(cell.translate(_TO_LAYOUT)) is not None


class Dates:
    """What the cells of a column have shown of themselves as dates."""

    def __init__(self) -> None:
        self.first: dict[Any, tuple[int, bytes]] = {}  # The first line and cell for each fact.
        self.marks: set[bytes] = set()  # Between day and month, where either may be first.

    def add(self, sheet: Sheet, cells: Cells) -> None:
        def record(fact: Any, rows: NDArray[np.intp]) -> None:
            if len(rows):
                example = sheet.lines[rows[0]], cells[rows[0]]
                self.first[fact] = min(example, self.first.get(fact, example))

        for rows, match in _layouts(cells):
            if match is None:
                record("invalid", rows)
                continue
            fields = _Fields(cells[rows], match)
            day, month = fields["day"], fields["month"]
            if mark := fields.text("mark"):
                self.marks.add(mark)
                record((mark, True), rows[month > 12])
                record((mark, False), rows[day > 12])
                record((mark, None), rows[day != month])
            record("invalid", rows[np.isnat(fields.instants(swap=(month > 12) & bool(mark)))])
            record("zone" if match["zone"] else "time" if match["hour"] else "date", rows)
            record("offset", rows[fields["hours"] + fields["minutes"] > 0])
            if len(match["year"]) == 2:
                record("short year", rows)

    @property
    def are_valid(self) -> bool:
        return "invalid" not in self.first

    def decide(self, file: File, name: str, day_first: bool | None) -> tuple[str, set[bytes]]:
        """The SQL type, and the marks with which the day is first. If unclear, text."""

        def as_text(fact: Any, problem: str, hint: str = "") -> tuple[str, set[bytes]]:
            line, cell = self.first[fact]
            said = (
                f'{file.at(line)}: {quoted(cell)} {problem}, so column "{name}" is stored as text.'
            )
            progress.warn(f"{said} {hint}".strip())
            return "text", set()

        seen = self.first
        if "invalid" in seen:
            return as_text("invalid", "is not a date")
        if "short year" in seen and day_first is None:
            return as_text("short year", "does not say its century", _SAY_ORDER)
        for mark in sorted(self.marks):
            orders = [order for order in (True, False) if (mark, order) in seen]
            if day_first is not None and (not day_first) in orders:
                line, cell = seen[mark, not day_first]
                part = "day" if day_first else "month"
                problem = f"{name} {quoted(cell)} does not have the {part} first"
                raise file.error(line, problem, f"Correct it, or leave out --{part}-first.")
            if len(orders) == 2:
                return as_text((mark, True), "has the day first, but other cells the month")
            if day_first is None and not orders and (mark, None) in seen:
                return as_text((mark, None), "may have the day or the month first", _SAY_ORDER)
        if "offset" in seen and "time" in seen:
            return as_text("time", "has no time zone, but other cells have one")
        if "short year" in seen:
            years = f"{_FIRST_YEAR} to {_FIRST_YEAR + 99}"
            progress.note(f'Column "{name}": years of two digits are read as {years}.')
        if "zone" in seen and ("time" in seen or "date" in seen):
            progress.note(f'Column "{name}": cells with no time zone are read as UTC.')
        kind = "timestamptz" if "zone" in seen else "timestamp" if "time" in seen else "date"
        return kind, {mark for mark in self.marks if day_first or (mark, True) in seen}


def instants(cells: Cells, day_first: Container[bytes]) -> NDArray[np.datetime64]:
    """The cells as times, in UTC if they have a zone. `day_first` is as `decide` gives it."""
    values = np.full(len(cells), np.datetime64("NaT", "us"))
    for rows, match in _layouts(cells):
        assert match
        fields = _Fields(cells[rows], match)
        values[rows] = fields.instants(swap=fields.text("mark") in day_first)
    return values


@lru_cache(4096)
def _match(layout: bytes) -> re.Match[bytes] | None:
    return next(filter(None, (spelling.fullmatch(layout) for spelling in _SPELLINGS)), None)


def _layouts(cells: Cells) -> Iterator[tuple[NDArray[np.intp], re.Match[bytes] | None]]:
    """The filled rows by layout. Those that are not dates come last, together."""
    layouts = np.frombuffer(cells.tobytes().translate(_TO_LAYOUT), cells.dtype)
    others = is_filled(cells)
    for layout in layouts[:1].tolist() if (layouts == layouts[:1]).all() else set(layouts.tolist()):
        if match := _match(layout):
            rows = np.flatnonzero(layouts == layout)
            others[rows] = False
            yield rows, match
    if others.any():
        yield np.flatnonzero(others), None


class _Fields:
    """The numbers in cells of one layout. Those that it lacks are 0."""

    def __init__(self, cells: Cells, match: re.Match[bytes]) -> None:
        self.characters = cells.view(np.uint8).reshape(len(cells), -1)
        self.match, self.groups = match, match.groupdict(b"")

    def text(self, name: str) -> bytes:
        return self.groups.get(name, b"").lower()

    def __getitem__(self, name: str) -> NDArray[np.int64]:
        values = np.zeros(len(self.characters), np.int64)
        for position in range(*self.match.span(name)) if self.text(name) else ():
            values = values * 10 + (self.characters[:, position] - ord("0"))
        return values

    def instants(self, swap: Flags | bool) -> NDArray[np.datetime64]:
        """NaT where there is no such day or time."""
        year, hour, minute, second = (self[name] for name in ("year", "hour", "minute", "second"))
        day, month = self["day"], self["month"] + _MONTH_NUMBERS.get(self.text("name"), 0)
        day, month = np.where(swap, month, day), np.where(swap, day, month)
        if len(self.text("year")) == 2:
            year = _FIRST_YEAR + (year - _FIRST_YEAR) % 100
        good = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (day <= days_in(year, month))
        good &= (hour < (13 if self.text("half") else 24)) & (minute < 60) & (second <= 60)
        good &= (self["hours"] < 16) & (self["minutes"] < 60)
        if self.text("half"):
            hour = hour % 12 + 12 * (self.text("half") == b"p")
        offset = (self["hours"] * 60 + self["minutes"]) * (-1 if self.text("sign") == b"-" else 1)
        seconds = (((day - 1) * 24 + hour) * 60 + minute - offset) * 60 + second
        micros = seconds * 10**6 + self["fraction"] * 10**6 // 10 ** len(self.text("fraction"))
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        return np.where(good, months + micros.astype("m8[us]"), np.datetime64("NaT", "us"))
