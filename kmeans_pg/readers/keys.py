"""The column that tells a table's rows apart."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers.sheet import Sheet, plain_decimals, quoted
from kmeans_pg.tabular import ROW_NUMBER, Blobs, Column, is_null

HINT = f"Name a column of unique ids with --id, or pass --id {ROW_NUMBER}."

_ID = re.compile(r"(.+_|f|g|site|station|object)?id")


def usual(names: list[str], has_gaps: Iterable[str]) -> str:
    """The column "id", or a first one like "site_id". If it is not there, it is generated."""
    has_id = "id" in names and "id" not in has_gaps
    return names[0] if names and not has_id and _ID.fullmatch(names[0]) else "id"


def counts_from(column: Column, done: int) -> int | None:
    """0 or 1, if a batch that comes after `done` rows continues a count from there."""
    if isinstance(column, Blobs):
        if column[:1].tolist()[0] not in (b"%d" % done, b"%d" % (done + 1)):
            return None
        column = plain_decimals(column.padded())
    elif column.dtype.kind != "i" or is_null(column).any():
        return None
    first = int(column[0]) - done
    return first if first in (0, 1) and (np.diff(column) == 1).all() else None


def repeats(
    sheets: Iterable[Sheet], key: str, typed: Callable[[Sheet], dict[str, Column]]
) -> NDArray[Any]:
    """The lines that repeat an earlier row. Refuses a key whose rows differ."""
    hashes = np.concatenate([_hashes(sheet.columns[key]) for sheet in sheets])
    hashes.sort()
    suspects = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
    first: dict[Any, tuple[int, int]] = {}  # The line, and a hash of the row.
    lines, example = [], ""
    for sheet in sheets if len(suspects) else ():
        found = _hashes(sheet.columns[key])
        rows = np.flatnonzero(suspects.take(suspects.searchsorted(found), mode="clip") == found)
        columns = {name: column[rows].tolist() for name, column in typed(sheet).items()}
        contents = (hash(repr(row)) for row in zip(*columns.values(), strict=True))
        for line, id, content in zip(sheet.lines[rows], columns[key], contents, strict=True):
            earlier, its_content = first.setdefault(id, (line, content))
            if earlier != line:
                repeated = f"{key} {quoted(id)} repeats {sheet.file.place(earlier)}"
                if content != its_content:
                    raise sheet.file.error(line, f"{repeated}, with other values", HINT)
                example = example or f"{sheet.file.at(line)}: {repeated}"
                lines.append(line)
    if lines:
        progress.warn(f"{example}. Repeats left out: {len(lines):,}.")
    return np.array(lines)


def are_unique(sheets: Iterable[Sheet], key: str) -> bool:
    hashes = np.concatenate([_hashes(sheet.columns[key]) for sheet in sheets])
    hashes.sort()
    return bool((hashes[1:] != hashes[:-1]).all())


def are_whole(sheets: Iterable[Sheet], key: str) -> bool:
    columns = (sheet.columns[key] for sheet in sheets)
    return all(
        not isinstance(ids, Blobs) and ((ids == ids.round()) & (abs(ids) < 2**53)).all()
        for ids in columns
    )


def _hashes(column: Column) -> NDArray[np.int64]:
    if isinstance(column, Blobs):
        values = column.padded().tolist() if column.lengths.max() <= 100 else column.tolist()
    elif column.dtype.kind == "i":
        return np.array(column, np.int64)
    else:
        values = list(map(repr, column.tolist()))
    return np.fromiter(map(hash, values), np.int64, len(values))
