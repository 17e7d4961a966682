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

# More digits than a bigint holds make a code. So do leading zeros and a plus sign, with the
# exceptions in `_are_padded_numbers`.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(rf"({_INTEGER.pattern}|-0|-?(?=\.))(\.[0-9]+)?([eE][-+][0-9][0-9]?)?")
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([,\s'][0-9]{3}){1,5}(\.[0-9]+)?")
_NUMBER_LIKE = re.compile(r"[-−+]?(\d+([.,\s']\d{3})*([.,]\d+)?|[.,]\d+)([eE][-+]\d\d?)?")
_PADDED = re.compile(r"^(\+|[-−]?0[0-9]).*", re.MULTILINE)
_PADDING = re.compile(r"^(?:\+(?=[0-9.,])|([-−]))?(0+(?=[0-9]))?")
_NEVER_A_CODE = re.compile(r"[-−+]0[0-9]*([.,].*)?|\+[0-9]*[.,].*")
_PHONE = re.compile(r"\+([0-9]{7,}|[1-9][0-9]{0,2}\.[0-9]{9,})")
_TO_DECIMAL_POINT = str.maketrans(",.", ".,")


def as_key(cells: Cells) -> NDArray[Any]:
    """Ids as whole numbers only if that changes none of them."""
    texts = cells.tolist()
    if np.strings.endswith(cells, ".0").all():  # As pandas writes a column that once had a gap.
        texts = [text.removesuffix(".0") for text in texts]
    return _whole(texts) if all(map(_INTEGER.fullmatch, texts)) else cells


def typed(sheet: Sheet, name: str, decimal_comma: bool) -> NDArray[Any]:
    """A column as int64, float64 or text. Among numbers, NA and the like are NULL."""
    cells = without_missing(sheet[name])
    filled = is_filled(cells)
    rows = np.flatnonzero(filled)
    sample = slice(None, None, 1 + len(rows) // 1000)
    if not _are_mostly_numbers(cells[rows[sample]].tolist()):
        return sheet[name]
    texts = list(filter(None, cells.tolist()))
    if _are_padded_numbers(texts, name):
        texts = [_PADDING.sub(r"\1", text) for text in texts]
    if any(map(_is_code, texts[sample])):
        return sheet[name]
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


def _are_mostly_numbers(texts: list[str]) -> bool:
    return sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in texts) > len(texts) / 2


def _is_code(text: str) -> bool:
    return text.removeprefix("+").isdigit() and not _DECIMAL.fullmatch(text)


def _are_padded_numbers(texts: list[str], name: str) -> bool:
    """Whether cells with a plus sign or leading zeros are numbers, not postal or phone codes."""
    padded = {match[0] for match in _PADDED.finditer("\n".join(texts))}
    if not padded:
        return False
    negatives = {text for text in texts if text[0] in "-−" and _NUMBER_LIKE.fullmatch(text)}
    if ELEVATION.fullmatch(name) or len(negatives) > 2:  # Codes may have a -1 or -99 for "missing".
        return True
    if any(map(_PHONE.fullmatch, padded)):
        return False
    has_postal_codes = any(map(str.isdigit, padded))
    return any(map(_NEVER_A_CODE.fullmatch, padded)) or (bool(negatives) and not has_postal_codes)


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
