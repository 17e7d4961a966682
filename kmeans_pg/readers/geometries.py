"""The geometry of each row, as WKB: from a source's own, from WKT, or from two coordinates."""

import re

import numpy as np

from kmeans_pg.errors import DataError
from kmeans_pg.readers import delimited
from kmeans_pg.readers.sheet import Cells, Sheet, quoted
from kmeans_pg.records import Floats
from kmeans_pg.tabular import Blobs, at_every_byte

_TYPES = [  # By their numbers in WKB.
    *("Geometry", "Point", "LineString", "Polygon", "MultiPoint", "MultiLineString"),
    *("MultiPolygon", "GeometryCollection", "CircularString", "CompoundCurve", "CurvePolygon"),
    *("MultiCurve", "MultiSurface", "Geometry", "Geometry", "PolyhedralSurface", "Tin", "Triangle"),
]
_THOUSANDS = re.compile(r"[-−+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_SRID = re.compile(r"SRID=(\d{1,6});\s*", re.IGNORECASE)


def points(locations: Floats) -> Blobs:
    """NULL where a coordinate is NaN."""
    wkb = np.empty(len(locations), [("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
    wkb["order"], wkb["type"], wkb["xy"] = 1, 1, locations
    is_missing = np.isnan(locations[:, 0] + locations[:, 1])
    return Blobs.of_array(wkb, np.where(is_missing, -1, wkb.itemsize))


def types_of(sheet: Sheet, wkb: Blobs) -> set[str]:
    """Such as PointZ, from the headers of ISO or extended WKB."""
    if (is_short := (wkb.lengths >= 0) & (wkb.lengths < 9)).any():
        raise sheet.file.error(sheet.lines[is_short.argmax()], "its geometry is damaged")
    starts = wkb.starts[wkb.lengths > 0]
    codes = at_every_byte(wkb.data, np.dtype("<u4"))[starts + 1]
    found = set()
    for code in np.unique(np.where(wkb.data[starts], codes, codes.byteswap())).tolist():
        dimensions, kind = divmod(code & 0xFFFF, 1000)
        z, m = dimensions & 1 or code >> 31, dimensions & 2 or code >> 30 & 1
        found.add(_TYPES[kind if kind < len(_TYPES) else 0] + "Z" * bool(z) + "M" * bool(m))
    return found


def from_wkt(sheet: Sheet, name: str, srids: set[int]) -> Blobs:
    """Any SRID=...; in front of the cells is added to `srids`, which may hold only one."""
    import shapely

    texts = np.full(len(sheet.lines), None)
    for row, cell in enumerate(sheet.columns[name].tolist()):
        if cell and (text := cell.decode()) not in delimited.MISSING:
            if prefix := _SRID.match(text):
                srids.add(int(prefix[1]))
                if len(srids) > 1:
                    raise sheet.file.error(sheet.lines[row], "its SRID is not that of the others")
            texts[row] = text[prefix.end() :] if prefix else text
    try:
        with np.errstate(all="ignore"):
            shapes = shapely.from_wkt(texts, on_invalid="ignore")
    except NotImplementedError:
        problem = f'{sheet.file.name} has curves in column "{name}", which WKT cannot bring in.'
        raise DataError(problem, "Save the layer as a GeoPackage.") from None
    if (is_bad := shapely.is_missing(shapes) & texts.astype(bool)).any():
        row = is_bad.argmax()
        raise sheet.file.error(sheet.lines[row], f"{name} {quoted(texts[row])} is not valid WKT")
    return Blobs.of(shapely.to_wkb(shapes, flavor="iso").tolist())


class Coordinates:
    """Two columns, of text or of numbers. All their batches decide what a comma means."""

    def __init__(self, x: str, y: str) -> None:
        self.axes = x, y
        self.first_comma = ""
        self.may_be_thousands = True

    def add(self, sheet: Sheet) -> None:
        for cells in self._cells(sheet).columns.values() if self.may_be_thousands else ():
            if delimited.has_commas(cells):
                commas = cells[np.strings.find(cells, b",") >= 0].tolist()
                texts = [cell.decode(errors="replace") for cell in commas]
                self.first_comma = self.first_comma or texts[0]
                self.may_be_thousands &= all(map(_THOUSANDS.fullmatch, texts))

    def locations(self, sheet: Sheet, crs: int | str) -> Floats:
        """(n, 2), with NaN for what is missing."""
        if self.first_comma and self.may_be_thousands and crs != 4326:
            example = quoted(self.first_comma)
            raise DataError(
                f"{sheet.file.name} is ambiguous: in coordinates such as {example}, "
                "a comma may set off thousands or decimals.",
                "Save them with no thousands separator, and with a point for decimals.",
            )
        sheet, comma = self._cells(sheet), bool(self.first_comma)
        sheet = sheet.with_columns(
            {name: delimited.plain_numbers(sheet, name, comma) for name in self.axes}
        )
        if crs != 4326:
            return np.column_stack([sheet.numbers(name, optional=True) for name in self.axes])
        mend = "If these are not degrees, pass their projection's EPSG code as --srid."
        return sheet.degrees(*self.axes, most=360, optional=True, mend=mend)  # Grids count to 360.

    def _cells(self, sheet: Sheet) -> Sheet:
        return sheet.with_columns({name: _as_cells(sheet.columns[name]) for name in self.axes})


def _as_cells(column: Blobs | Floats) -> Cells:
    if isinstance(column, Blobs):
        return column.padded()
    return np.ma.filled(column.astype(float), np.nan).astype(np.bytes_)  # With all their digits.
