"""A sheet of an XLSX or ODS workbook, written as CSV so that it is read as any table of text is.

GDAL reads these formats too, but it ignores the 1904 date system and can drop the time of day.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kmeans_pg.readers.files import File
from kmeans_pg.readers.raw_table import choose
from kmeans_pg.readers.sheet import quoted


def as_csv(file: File, wanted: str | None, path: Path) -> Iterator[File]:
    with file.path.open("rb") as raw:
        book = CalamineWorkbook.from_filelike(raw)
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    likely = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    if wanted is None and len(likely) > 1:
        likely = [name for name in likely if book.get_sheet_by_name(name).height]
    name = choose(file, "sheet", [each.name for each in sheets], likely, wanted)
    sheet = book.get_sheet_by_name(name)
    continued: list[int] = []
    with path.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        for number, row in enumerate(sheet.iter_rows() if sheet.height else (), 1):
            cells = list(map(_text, row))
            writer.writerow(cells)
            for _ in range("".join(cells).count("\n")):
                continued.append(number + len(continued) + 1)
    shown = f"{file.name}, sheet {quoted(name)}" if len(sheets) > 1 else file.name
    yield File(path, shown, "row", tuple(continued))


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):  # Every number of a workbook is one.
        return repr(cell + 0).removesuffix(".0")
    return str(cell).replace("\r\n", "\n").replace("\r", "\n")
