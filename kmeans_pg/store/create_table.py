"""Making a table that holds a file's rows, each column in its type."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg import errors, sql
from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.errors import DataError
from kmeans_pg.store import bulk
from kmeans_pg.store.connection import driver
from kmeans_pg.tabular import GEOMETRY, Blobs, Column, Table, read_ahead

Ids = NDArray[np.int64]

_EPOCH = np.datetime64("2000-01-01")  # PostgreSQL's.
_KIND = re.compile(r"(Multi)?(.*?)(Z?M?)")


@dataclass(frozen=True)
class Shape:
    """The type of a geometry column. With no kind, it takes rows with and without Z or M."""

    kind: str | None  # Such as MultiPolygonZ.
    srid: int

    @classmethod
    def of(cls, kinds: set[str], srid: int, promote: bool = False) -> "Shape":
        """The narrowest type for all of these, if single parts are made multiple."""
        parts = [match.groups("") for match in map(_KIND.fullmatch, kinds) if match]
        multi, families, dimensions = map(set, zip(*parts, strict=True))
        if len(dimensions) > 1:
            return cls(None, srid)
        family = families.pop() if len(families) == 1 else "Geometry"
        is_multi = "Multi" in multi or (promote and family in ("LineString", "Polygon"))
        return cls("Multi" * (is_multi and family != "Geometry") + family + dimensions.pop(), srid)

    @property
    def type(self) -> str:
        return f"geometry({self.kind}, {self.srid})" if self.kind else "geometry"

    def fitted(self, geometry: sql.Composable) -> sql.Composable:
        is_multi = self.kind and self.kind.startswith("Multi")
        return sql.SQL("ST_Multi({})").format(geometry) if is_multi else geometry


@dataclass(frozen=True)
class Filling:
    """A table, and the types in which to store it."""

    table: Table
    types: dict[str, str]
    shape: Shape
    srid: int  # Of the coordinates as they come,
    definition: str | None  # unless they are in this system, which has none.

    def fill(self, connection: Connection, target: sql.Identifier, ids: Ids | None = None) -> None:
        """Create the table. If there are `ids`, they take the place of the rows' numbers."""
        query, table = driver(connection).execute, self.table
        sent: dict[str, str] = {}
        for done, batch, encoded in read_ahead(self._encoded(ids)):
            if not sent:
                sent = {name: self._sent_as(name, values) for name, values in batch.items()}
                columns = (
                    sql.SQL("{} {}").format(sql.Identifier(n), sql.SQL(sent[n])) for n in sent
                )
                query(sql.SQL("CREATE TABLE {} ({})").format(target, sql.SQL(", ").join(columns)))
            progress.step(f"Loading {table.source}", done, table.n_rows)
            try:
                bulk.copy_encoded(connection, target, batch, [encoded])
            except (errors.DataError, errors.InternalError) as error:
                raise _refusal(table, error, done) from None
        if ids is None:
            self._check_extent(connection, target)
        if casts := self._casts(sent):
            query(sql.SQL("ALTER TABLE {} {}").format(target, sql.SQL(", ").join(casts)))

    def _encoded(self, ids: Ids | None) -> Iterator[tuple[int, dict[str, Column], bulk.Bytes]]:
        """Each batch, with the number of rows before it."""
        done = 0
        for batch in self.table.batches():
            size = len(batch[GEOMETRY])
            if ids is not None:
                batch[self.table.key] = ids[done : done + size]
            yield done, batch, bulk.encode(list(map(_binary, batch.values())))
            done += size

    def _sent_as(self, name: str, values: Column) -> str:
        if name == GEOMETRY:
            is_final = self.table.geometry_types == {self.shape.kind} and not self._is_transformed
            return self.shape.type if is_final else "geometry"
        kind = self.table.types[name]
        is_text = isinstance(values, Blobs) and not kind.startswith(("bytea", "geometry"))
        return "text" if is_text else kind

    @property
    def _is_transformed(self) -> bool:
        return bool(self.definition) or self.srid != self.shape.srid

    def _casts(self, sent: dict[str, str]) -> list[sql.Composed]:
        casts = []
        for name, kind in (self.types | {GEOMETRY: self.shape.type}).items():
            value: sql.Composable = sql.Identifier(name)
            if name in self.table.empty:
                value = sql.NULL
            elif name == GEOMETRY:
                value = self._placed(value)
            if kind != sent[name] or (name == GEOMETRY and not self.shape.kind):
                cast = sql.SQL("ALTER {0} TYPE {1} USING {2}::{1}")
                casts.append(cast.format(sql.Identifier(name), sql.SQL(kind), value))
        return casts

    def _placed(self, geometry: sql.Composable) -> sql.Composable:
        if self.definition:
            call = sql.SQL("ST_Transform({}, {}::text, {})")
            return self.shape.fitted(call.format(geometry, self.definition, self.shape.srid))
        geometry = sql.SQL("ST_SetSRID({}, {})").format(geometry, self.srid)
        if self._is_transformed:
            geometry = sql.SQL("ST_Transform({}, {})").format(geometry, self.shape.srid)
        return self.shape.fitted(geometry)

    def _check_extent(self, connection: Connection, target: sql.Identifier) -> None:
        """Refuse degrees that are none, and warn of a projection that looks like degrees."""
        if self.definition or not self.srid or self.table.is_checked:
            return
        statement = sql.SQL("""
            SELECT srtext LIKE '%PROJCS[%', greatest(-ST_XMin(box), ST_XMax(box)),
                   greatest(-ST_YMin(box), ST_YMax(box))
            FROM spatial_ref_sys, (SELECT ST_Extent(geom) AS box FROM {}) AS extent
            WHERE srid = {}""")
        [(is_projected, x, y)] = driver(connection).execute(statement.format(target, self.srid))
        if x is None:
            return
        if is_projected and x <= 360 and y <= 90:
            progress.warn(
                f"SRID {self.srid} is a projection, but all the coordinates look like degrees. "
                "If they are, load again with --srid 4326 --replace."
            )
        elif self.srid == 4326 and (x > 361 or y > 91):  # World maps overshoot a little.
            hint = "Pass their projection's EPSG code as --srid."
            raise DataError(
                f"{self.table.source} should be in degrees, but x reaches {x:g} and y {y:g}.",
                "Are latitude and longitude swapped?" if x <= 90 and y <= 360 else hint,
            )


def _binary(values: Column) -> Any:
    """Dates in days and times in microseconds, as PostgreSQL counts them."""
    if isinstance(values, Blobs) or values.dtype.kind != "M":
        return values
    counts = (values - _EPOCH).astype("i4" if values.dtype == _EPOCH.dtype else "i8")
    return np.ma.array(counts, mask=np.isnat(values))


def _refusal(table: Table, error: errors.Error, done: int) -> DataError:
    row = re.findall(r"\b\d+\b", (error.diag.context or "").rpartition(",")[0])
    where = f", row {done + int(row[-1])}" if row else ""
    return DataError(
        f"{table.source}{where} cannot be stored: {error.diag.message_primary}.",
        "Correct that row. If it is a geometry, QGIS has a tool: Fix geometries.",
    )
