"""From any source to a table: one path for names, types, geometry and the key.

A first pass surveys the rows and spools them. Their types are then known, and each later pass
converts one batch at a time, so memory does not grow with the cells.
"""

from collections.abc import Iterator

import numpy as np

from kmeans_pg import progress
from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.readers import geometries, headers, keys
from kmeans_pg.readers.column_types import Survey, Typed
from kmeans_pg.readers.delimited import column_name, free_name, unique_names
from kmeans_pg.readers.raw_table import OWN_GEOMETRY, Options, Source, Spool
from kmeans_pg.readers.sheet import Sheet
from kmeans_pg.tabular import GEOMETRY, ROW_NUMBER, Blobs, Column, Table, Target, is_null

_TAKEN = {GEOMETRY, "tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}  # By us, or by PostgreSQL.
_INTEGERS = "integer", "bigint"
_SAY_SRID = "Pass --srid: 4326 for degrees, a projection's EPSG code, or 0 for a plain plane."


def build(source: Source, options: Options, target: Target | None = None) -> Table:
    """The table of a source. If it is to update a `target`, it keeps that one's key and text."""
    return _Builder(source, options, target).table()


class _Builder:
    def __init__(self, source: Source, options: Options, target: Target | None) -> None:
        self.source, self.file, self.options, self.target = source, source.file, options, target
        titles = [title for title in source.types if title != OWN_GEOMETRY]
        names = unique_names(list(map(column_name, titles)))
        self.axes = source.axes
        if OWN_GEOMETRY not in source.types:
            given = options.x, options.y, options.wkt
            self.axes = self.axes or headers.axes_among(self.file, names, *given)
        elif options.x or options.wkt:
            raise OptionError(f"{self.file.name} has geometries.", "Leave out --x, --y and --wkt.")
        self.chosen = options.id and headers.column(self.file, names, options.id, ROW_NUMBER)
        if self.chosen in self.axes:
            raise OptionError(f'--id names "{self.chosen}", which locates the rows.', keys.HINT)
        # A column of WKT often has the geometry's name, and gives way to it.
        free = {name: free_name(name, {*_TAKEN, *names}) for name in _TAKEN}
        self.names = {
            title: name if name in self.axes else free.get(name, name)
            for title, name in zip(titles, names, strict=True)
        }
        self.chosen = free.get(self.chosen or "", self.chosen)
        self.kinds = {
            name: source.types[title] for title, name in self.names.items() if name not in self.axes
        }
        self.surveys = {
            name: Survey(name, frozenset() if self._is_text_in_target(name) else kind)
            for name, kind in self.kinds.items()
            if not isinstance(kind, str)
        }
        self.coordinates = geometries.Coordinates(*self.axes) if len(self.axes) == 2 else None
        self.spool, self.n_rows, self.has_warned = Spool(), 0, False
        self.geometry_types: set[str] = {"Point"} if self.coordinates else set()
        self.srids: set[int] = set()
        self.first_gaps: dict[str, int] = {}
        self.empty = set(self.kinds)
        self.counters: dict[str, int | None] = dict.fromkeys(self.kinds)  # With their first value.

    def table(self) -> Table:
        if len(self.axes) != 1:
            self.crs = self._crs()  # Before the long read.
        for sheet in self.source.sheets:
            if len(sheet.lines):
                self._survey(sheet)
        if not self.n_rows:
            raise DataError(
                f"{self.file.name} has no rows.", "If it should have some, it is damaged."
            )
        if not self.geometry_types:
            raise DataError(f"{self.file.name} has no row with a geometry.")
        if len(self.axes) == 1:
            self.crs = self._crs()
        self._drop_made_up_columns()
        self.key = self._key()
        self.typed = {name: self._typed(name) for name in self.kinds}
        is_numbered = self.key not in self.kinds
        self.repeats = np.zeros(0, int)
        if not is_numbered and self.key not in self.counters:
            self.repeats = keys.repeats(self.spool, self.key, self._convert)
        types = {name: typed.type for name, typed in self.typed.items()}
        return Table(
            source=self.file.name,
            n_rows=self.n_rows - len(self.repeats),
            key=self.key,
            is_numbered=is_numbered,
            types={self.key: "bigint"} | types if is_numbered else types,
            empty=self.empty,
            counters={
                name for name in self.counters if types.get(name) in _INTEGERS and self.n_rows > 1
            },
            geometry_types=self.geometry_types,
            promote=self.source.promote,
            crs=self.crs,
            is_checked=bool(self.coordinates) and self.crs == 4326,
            batches=self._batches,
        )

    def _is_text_in_target(self, name: str) -> bool:
        return bool(self.target and self.target.types.get(name) in ("text", "character varying"))

    def _survey(self, sheet: Sheet) -> None:
        columns = {name: sheet.columns[title] for title, name in self.names.items()}
        sheet, wkb = sheet.with_columns(columns), sheet.columns.get(OWN_GEOMETRY)
        if self.coordinates:
            self.coordinates.add(sheet)
        else:
            if self.axes:
                if not isinstance(columns[self.axes[0]], Blobs):
                    raise DataError(f'Column "{self.axes[0]}" of {self.file.name} is not WKT.')
                wkb = geometries.from_wkt(sheet, self.axes[0], self.srids)
                del columns[self.axes[0]]
            assert wkb is not None
            self.geometry_types |= geometries.types_of(sheet, wkb)
            columns[OWN_GEOMETRY] = wkb
        for name in self.kinds:
            if (null := is_null(columns[name])).any():
                self.first_gaps.setdefault(name, sheet.lines[null.argmax()])
            if not null.all():
                self.empty.discard(name)
            if name in self.surveys:
                self.surveys[name].add(sheet, columns[name])
        firsts = {name: keys.counts_from(columns[name], self.n_rows) for name in self.counters}
        self.counters = {
            name: first
            for name, first in firsts.items()
            if first is not None and self.counters[name] in (None, first)
        }
        self.n_rows += len(sheet.lines)
        self.spool.append(sheet)

    def _crs(self) -> int | str:
        own, given = min(self.srids, default=self.source.crs), self.options.srid
        if given is not None:
            if isinstance(own, int) and own not in (given, 4326):
                progress.warn(
                    f"{self.file.name} says that it is in SRID {own}. Its coordinates are taken "
                    f"as SRID {given} instead, and not transformed."
                )
            return given
        if own is not None or headers.are_degrees(self.axes):
            return 4326 if own is None else own
        if not self.axes:
            raise DataError(f"{self.file.name} has no coordinate reference system.", _SAY_SRID)
        what = '"{}" and "{}" are' if len(self.axes) == 2 else '"{}" is'
        problem = f"{self.file.name} does not say what {what.format(*self.axes)} measured in."
        raise DataError(problem, _SAY_SRID)

    def _drop_made_up_columns(self) -> None:
        stored = self.target.types if self.target else {}
        for title, name in self.names.items():
            is_empty = title in self.source.unless_empty and name in self.empty
            is_index = title == self.source.unless_index and self.counters.get(name) == 0
            if name != self.chosen and (is_index or (is_empty and name not in stored)):
                del self.kinds[name]

    def _key(self) -> str:
        """A name that is not among the columns stands for the rows' numbers."""
        key = self.chosen or (self.target and self.target.key)
        if not key:
            index = self.names.get(self.source.index or "")
            key = index or keys.usual(list(self.kinds), self.first_gaps)
            # A table of text has a bad line to correct. A layer just has such an attribute.
            if key in self.kinds and not self.source.axes and not self._is_usable(key):
                progress.note(f'Column "{key}" has gaps or repeats, so the key is generated.')
                key = free_name(ROW_NUMBER, self.kinds) if "id" in self.kinds else "id"
        elif key not in self.kinds and key.rstrip("_") not in ("id", ROW_NUMBER):
            raise DataError(f'{self.file.name} has no column "{key}", which is the table\'s key.')
        if key in self.kinds and key in self.first_gaps:
            raise self.file.error(self.first_gaps[key], f"{key} is missing", keys.HINT)
        return key

    def _is_usable(self, key: str) -> bool:
        return key in self.counters or (
            key not in self.first_gaps and keys.are_unique(self.spool, key)
        )

    def _typed(self, name: str) -> Typed:
        if isinstance(kind := self.kinds[name], str):
            is_decimal_key = name == self.key and kind in ("real", "double precision")
            if is_decimal_key and keys.are_whole(self.spool, name):  # As shapefiles have them.
                return Typed("bigint", lambda column: column.astype(np.int64))
            return Typed(kind)
        if name == self.key:
            return self.surveys[name].as_key()
        comma = bool(self.coordinates and self.coordinates.first_comma)
        return self.surveys[name].decide(self.file, comma, self.options.day_first)

    def _convert(self, sheet: Sheet) -> dict[str, Column]:
        columns = {name: typed.convert(sheet.columns[name]) for name, typed in self.typed.items()}
        if self.coordinates:
            wkb = geometries.points(self.coordinates.locations(sheet, self.crs))
            return columns | {GEOMETRY: wkb}
        return columns | {GEOMETRY: sheet.columns[OWN_GEOMETRY]}

    def _batches(self) -> Iterator[dict[str, Column]]:
        done, n_missing, first_missing = 0, 0, 0
        for sheet in self.spool:
            columns, lines = self._convert(sheet), sheet.lines
            if len(self.repeats):
                kept = ~np.isin(lines, self.repeats)
                columns, lines = (
                    {name: values[kept] for name, values in columns.items()},
                    lines[kept],
                )
            if self.key not in columns:
                columns = {self.key: np.arange(len(lines)) + done + 1} | columns
            missing = lines[is_null(columns[GEOMETRY])].tolist()
            first_missing = first_missing or min(missing, default=0)
            done, n_missing = done + len(lines), n_missing + len(missing)
            if len(lines):
                yield columns
        if n_missing == done:
            problem = '{} has no row with both "{}" and "{}".'.format(self.file.name, *self.axes)
            raise DataError(problem, headers.NAME_THEM)
        if n_missing and not self.has_warned:
            self.has_warned = True
            what = "a coordinate" if self.coordinates else "the geometry"
            progress.warn(
                f"{self.file.at(first_missing)}: {what} is missing. "
                f"Rows loaded without a geometry: {n_missing:,}."
            )
