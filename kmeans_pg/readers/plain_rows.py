"""Cutting a block of plain CSV into columns with NumPy, several times as fast as `csv` does."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from kmeans_pg.tabular import Blobs, at_every_byte

_ROOM = 100  # After the last cell, so that any cell can be read at its column's width.
_QUOTE, _LINE_FEED = b'"\n'


def cut(text: str, separator: str, width: int, quoting: bool) -> list[Blobs] | None:
    """The stripped cells of each column, with empty ones as NULL.

    None unless each line is a row of `width` cells, with quotation marks only around whole cells.
    """
    block = text.encode()
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n")
    if separator == " " or b"\r" in block or not block.endswith(b"\n"):
        return None
    data = np.frombuffer(b"\n\n" + block + bytes(_ROOM), np.uint8)
    is_line_end = data == _LINE_FEED
    ends = np.flatnonzero(is_line_end | (data == ord(separator)))[1:]
    quotes = np.flatnonzero(data == _QUOTE) if quoting and b'"' in block else ends[:0]
    if len(quotes) % 2:
        return None
    if len(quotes):
        depth = np.zeros(len(ends) + 1, np.int8)
        for marks, step in ((quotes[::2], 1), (quotes[1::2], -1)):
            np.add.at(depth, ends.searchsorted(marks), np.int8(step))
        ends = ends[depth[:-1].cumsum(dtype=np.int8) == 0]
    starts, ends = ends[:-1] + 1, ends[1:]
    n_lines = np.count_nonzero(is_line_end) - 2
    if len(ends) != n_lines * width or not is_line_end[ends[width - 1 :: width]].all():
        return None
    quoted = ends.searchsorted(quotes[::2])
    if (starts[quoted] != quotes[::2]).any() or (ends[quoted] != quotes[1::2] + 1).any():
        return None
    starts[quoted] += 1
    ends[quoted] -= 1
    _strip(data, starts, ends)
    lengths = ends - starts
    lengths[lengths == 0] = -1
    by_column = (values.reshape(-1, width).T.astype(np.int32, "C") for values in (starts, lengths))
    return [Blobs(data, *spans) for spans in zip(*by_column, strict=True)]


def _strip(data: NDArray[np.uint8], starts: NDArray[np.intp], ends: NDArray[np.intp]) -> None:
    pairs, (begins_space, ends_space) = at_every_byte(data, np.dtype("<u2")), _spaces()
    suspects = begins_space.take(pairs.take(starts)) | ends_space.take(pairs.take(ends - 2))
    for cell in np.flatnonzero(suspects & (ends > starts)).tolist():
        text = data[starts[cell] : ends[cell]].tobytes().decode().lstrip()
        starts[cell] = ends[cell] - len(text.encode())
        ends[cell] = starts[cell] + len(text.rstrip().encode())


@cache
def _spaces() -> NDArray[np.bool_]:
    """Which pairs of bytes may be the start of white space, and which its end."""
    first, last = tables = np.zeros((2, 256, 256), bool)  # By the second byte, then the first.
    for space in map(str.encode, filter(str.isspace, map(chr, range(0x3001)))):
        if len(space) == 1:
            first[:, space[0]] = last[space[0]] = True
        else:
            first[space[1], space[0]] = last[space[-1], space[-2]] = True
    return tables.reshape(2, -1)
