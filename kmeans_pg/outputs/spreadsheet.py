"""Keeping users' text as text in a spreadsheet."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_SEPARATOR = re.compile('[,"\r\n]')
_NOT_PLAIN = re.compile(r'[,"\r\n\t]|\0\s*[=+\-@]')  # In cells that each follow a zero byte.


def csv_lines(columns: Mapping[str, Iterable[Any]]) -> list[str]:
    """The header and the rows of a CSV file, without line ends. None is an empty cell."""
    rows = zip(*(_cells(list(values)) for values in columns.values()), strict=True)
    return list(map(",".join, [_cells(list(columns)), *rows]))


def _cells(values: list[Any]) -> list[str]:
    """A column at a time, which is twice as fast as the csv module's row at a time."""
    texts = ["" if value is None else str(value) for value in values]
    is_text = isinstance(next((value for value in values if value is not None), None), str)
    if is_text and _NOT_PLAIN.search("\0".join(["", *texts])):
        return list(map(_inert, texts))
    return texts


def _inert(text: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would run it, and quoted if it must be."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _SEPARATOR.search(text) else text
