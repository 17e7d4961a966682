"""The type of a CSV column: numbers where every cell plainly is one, and else the text as it is."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_pg import progress
from kmeans_pg.readers.delimited import ELEVATION, without_missing
from kmeans_pg.readers.noaa import NO_ELEVATION
from kmeans_pg.readers.sheet import Cells, Sheet, is_filled, quoted
from kmeans_pg.records import Flags

# Leading zeros, a plus sign or more digits than a bigint holds make a code, not a quantity.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(rf"({_INTEGER.pattern}|-0|-?(?=\.))(\.[0-9]+)?([eE][-+][0-9][0-9]?)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([,\s'][0-9]{3}){1,5}(\.[0-9]+)?")
_NUMBER_LIKE = re.compile(r"[-−]?\d+([.,\s']\d{3})*([.,]\d+)?")
_TO_DECIMAL_POINT = str.maketrans(",.", ".,")


def as_key(cells: Cells) -> NDArray[Any]:
    """Ids as whole numbers only if that changes none of them."""
    texts = cells.tolist()
    return _whole(texts) if all(map(_INTEGER.fullmatch, texts)) else cells


def typed(sheet: Sheet, name: str, decimal_comma: bool) -> NDArray[Any]:
    """A column as int64, float64 or text. Among numbers, NA and the like are NULL."""
    cells = without_missing(sheet[name])
    filled = is_filled(cells)
    rows = np.flatnonzero(filled)
    if not _are_mostly_quantities(cells[rows[:: 1 + len(rows) // 1000]].tolist()):
        return sheet[name]
    texts = list(filter(None, cells.tolist()))
    if all(map(_INTEGER.fullmatch, texts)):
        return _spread(_whole(texts), filled)
    texts = _respelled(texts, decimal_comma)
    odd = next((row for row, text in enumerate(texts) if not _DECIMAL.fullmatch(text)), None)
    if odd is not None:
        row = rows[odd]
        progress.warn(
            f"{sheet.file.name}, line {sheet.lines[row]}: {quoted(cells[row])} is not plainly a "
            f'number, so column "{name}" is stored as text.'
        )
        return sheet[name]
    values = np.full(len(cells), np.nan)
    values[filled] = list(map(float, texts))
    if ELEVATION.fullmatch(name):
        values[values == NO_ELEVATION] = np.nan
    return values


def _are_mostly_quantities(texts: list[str]) -> bool:
    numbers = [text for text in texts if _NUMBER_LIKE.fullmatch(text) or _DECIMAL.fullmatch(text)]
    has_codes = any(text.isdigit() and not _DECIMAL.fullmatch(text) for text in numbers)
    return len(numbers) > len(texts) / 2 and not has_codes


def _respelled(texts: list[str], decimal_comma: bool) -> list[str]:
    """With a decimal point, and without thousands' marks if a cell like 1,234.5 shows them."""
    if decimal_comma:
        texts = [text.translate(_TO_DECIMAL_POINT) for text in texts]
    texts = [text.replace("−", "-") for text in texts]
    if any("." in text for text in filter(_GROUPED.fullmatch, texts)):
        return [re.sub(r"[,\s']", "", text) if _GROUPED.fullmatch(text) else text for text in texts]
    return texts


def _whole(texts: list[str]) -> NDArray[np.int64]:
    return np.fromiter(map(int, texts), np.int64, len(texts))


def _spread(values: NDArray[np.int64], filled: Flags) -> NDArray[np.int64]:
    if filled.all():
        return values
    column = np.ma.array(np.zeros(len(filled), np.int64), mask=True)
    column[filled] = values
    return column
