"""A long file as blocks of lines, with no Python object for each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers.files import File
from kmeans_pg.readers.sheet import quoted
from kmeans_pg.records import Flags, Texts

Offsets = NDArray[np.intp]

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 1000

_DATA_FRAGMENT = re.compile(rb"PRCP\W+\d|TM(AX|IN)\W+\d|\d{8}.*\d|-9999")


@dataclass(frozen=True)
class Lines:
    """Some lines of a block, by their numbers in the file and their offsets in the block."""

    file: File
    block: bytes  # With room after the last line, so that any cell can be read at full width.
    numbers: Offsets
    starts: Offsets
    ends: Offsets

    def __getitem__(self, rows: Flags) -> "Lines":
        numbers, starts, ends = self.numbers[rows], self.starts[rows], self.ends[rows]
        return replace(self, numbers=numbers, starts=starts, ends=ends)

    def text(self, row: int) -> bytes:
        return self.block[self.starts[row] : self.ends[row]]

    def cells(self, starts: Offsets, ends: Offsets, width: int) -> Texts:
        """The bytes between these offsets, cut to a width."""
        every = np.ndarray(len(self.block) - width, f"S{width}", self.block, strides=1)
        cells, lengths = every[starts], ends - starts
        if (lengths < width).any():
            masks = np.tri(width + 1, width, -1, np.uint8)
            cells.view(np.uint8)[:] *= masks.take(lengths, axis=0, mode="clip").ravel()
        return cells

    def require(self, good: Flags, problem: str, *hint: str) -> None:
        """Refuse the first line that is not good."""
        if not good.all():
            row = int(good.argmin())
            raise self.file.error(self.numbers[row], f"{quoted(self.text(row))} {problem}", *hint)


def read(file: File, data: re.Pattern[bytes]) -> Iterator[Lines]:
    """The lines without quotation marks, titles, blank rows and comments.

    A title is what stands above the first line to match `data`. It may come again further down,
    where files were joined.
    """
    titles, done = _titles(file, data), 0
    for block in _blocks(file):
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n"))
        starts, numbers = np.append(0, ends[:-1] + 1), done + 1 + np.arange(len(ends))
        lines = Lines(file, block + bytes(MAX_LINE_BYTES), numbers, starts, ends)
        is_text = ends - starts <= MAX_LINE_BYTES
        if (zero := block.find(0)) >= 0:
            is_text[ends.searchsorted(zero)] = False
        lines.require(is_text, "is not a line of daily records")
        if len((lines := _data_lines(lines[ends > starts], titles)).numbers):
            yield lines
        done += len(ends)
        if done >= 100_000:
            progress.step(f"Reading {file.name}: {done:,} lines")


def _blocks(file: File) -> Iterator[bytes]:
    """Whole lines that end in line feeds. One that is too long may be cut."""
    with file.open(newline=None) as text:
        while lines := text.read(BLOCK_BYTES) + text.readline(2 * MAX_LINE_BYTES):
            block = lines.encode().replace(b'"', b"")
            yield block if block.endswith(b"\n") else block + b"\n"


def _titles(file: File, data: re.Pattern[bytes]) -> set[bytes]:
    titles = set()
    for line in file.first_lines:
        if data.match(line):
            break
        if not _DATA_FRAGMENT.search(line):
            titles.add(line.replace(b'"', b""))
    return titles


def _data_lines(lines: Lines, titles: set[bytes]) -> Lines:
    heads = lines.cells(lines.starts, lines.ends, 4)
    is_data = heads.view(np.uint8)[::4] - ord("A") < 26
    is_data &= ~np.isin(heads, np.array(list(titles), "S4"))
    for row in np.flatnonzero(~is_data).tolist():
        text = lines.text(row)
        is_data[row] = text.strip(b" \t,;|")[:1] not in (b"", b"#") and text not in titles
    return lines[is_data]
