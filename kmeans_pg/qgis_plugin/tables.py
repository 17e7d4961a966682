"""The table from which a worker reads a layer: the layer's own, or a copy."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Optional

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsProcessingFeatureSource,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QVariant

from kmeans_pg.errors import DatabaseError, DataError, OptionError
from kmeans_pg.qgis_plugin.database import Database, Sql, compose, identifier
from kmeans_pg.qgis_plugin.names import first_free

INTEGERS = QVariant.Int, QVariant.UInt, QVariant.LongLong
_TYPES = {
    **dict.fromkeys(INTEGERS, "bigint"),
    QVariant.Double: "float8",
    QVariant.Bool: "boolean",
    QVariant.Date: "date",
    QVariant.DateTime: "timestamp",
}
_SYSTEM_COLUMNS = "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"
_BATCH_BYTES = 2_000_000

_LOGIN = """
    json_build_array(current_user, current_database(),
                     extract(epoch FROM pg_postmaster_start_time()))"""
_GEOMETRY_TYPE = """
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute
    WHERE attrelid = to_regclass({}) AND attname = {}"""
_SRID = "SELECT min(srid) FROM spatial_ref_sys WHERE upper(auth_name) || ':' || auth_srid = {}"
_SCHEMA = """
    SELECT nspname FROM pg_namespace
    WHERE has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
      AND (nspname = ANY (current_schemas(false))
           OR nspowner = to_regrole(quote_ident(current_user)))
      AND nspname !~ '^(pg_|kmeans$|kmeans_store$|kmeans_layers$|ghcnd$|information_schema$)'
    ORDER BY array_position(current_schemas(false), nspname), nspname LIMIT 1"""
_OTHERS = """
    ARRAY(SELECT relname FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
          WHERE nspname = {0}
          EXCEPT SELECT name FROM kmeans_store.copies_of({1})
          WHERE schema = {0} AND other_analysis IS NULL)"""
_IS_SCHEDULED_ELSEWHERE = """
    EXISTS (SELECT FROM kmeans.schedules JOIN kmeans.versions USING (analysis)
            WHERE analysis = {} AND is_current AND spec ->> 'source' <> format('%I.%I', {}, {}))"""
_IS_FREE_FOR = """
    kmeans_store.owner_of({0}) IS NULL OR EXISTS (
        SELECT FROM kmeans.versions JOIN pg_class AS c
            ON spec ->> 'source' = format('%s.%I', relnamespace::regnamespace, relname)
        WHERE analysis = {0} AND is_current AND owner = current_user
          AND coalesce(c.oid = to_regclass({1}), col_description(c.oid, 1) = {2}))"""
_CREATE = """
    CREATE TABLE {0} ({1}); CALL kmeans_store.make_private({2});
    COMMENT ON TABLE {0} IS {3}; COMMENT ON COLUMN {0}.{4} IS {5}"""
# The next two are PL/pgSQL. A job that is still waiting would read these rows in place of its own.
_REPLACE = """
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtextextended('kmeans_pg copy ' || {0}, 0));
        IF EXISTS (SELECT FROM kmeans.jobs
                   WHERE analysis = {0} AND finished_at IS NULL AND error IS NULL) THEN
            RAISE 'Another run of % is under way', {0}
            USING HINT = 'Wait for it, or use another name.';
        END IF;
        BEGIN  -- A trial, which is rolled back. It fails if a view depends on the old copy.
            DROP TABLE IF EXISTS {1}.{2}; RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
        END;
        ALTER TABLE IF EXISTS {1}.{2} RENAME TO {4}; ALTER TABLE {1}.{3} RENAME TO {2};
    END"""
_TIDY = """
    BEGIN
        IF NOT {0} AND to_regclass({5}) IS NULL THEN  -- The job was submitted, and made no version.
            DROP TABLE {1}.{2}; ALTER TABLE IF EXISTS {1}.{4} RENAME TO {2};
        END IF;
        DROP TABLE IF EXISTS {1}.{3}, {1}.{4};
    END"""
_DO = "SET LOCAL lock_timeout = '15s'; DO {}"


class Origin(NamedTuple):
    """A PostGIS layer whose features are those of its table and its filter."""

    uri: str
    fields: list[str]  # Not those that are joined or calculated in QGIS.


@dataclass
class Input:
    """The features to cluster."""

    source: QgsProcessingFeatureSource
    fields: list[str]  # Those that the run reads, with the key.
    key: Optional[str]  # If None, the feature's id is the key.
    transforms: QgsCoordinateTransformContext
    identity: str  # The same for each layer of one file or table. A copy has it as a comment.

    def features(self, request: QgsFeatureRequest) -> Iterator[QgsFeature]:
        """The run repairs invalid shapes, so QGIS need not refuse them."""
        unchecked = QgsProcessingFeatureSource.FlagSkipGeometryValidityChecks
        return self.source.getFeatures(request, unchecked)


class Table(NamedTuple):
    options: dict[str, Any]  # The spec's source, where, geometry and id.
    columns: dict[str, str]  # By field.
    first: Sql = Sql("")  # What makes it ready, in the transaction that submits the job.


def in_place(database: Database, origin: Origin, rows: Input) -> Optional[Table]:
    """The layer's own table, if this role reads the same features from it in this database."""
    own = Database(origin.uri, database.feedback)
    address = own.address
    if not (rows.key and set(rows.fields) <= set(origin.fields)) or address.table().startswith("("):
        return None
    if own.value(_LOGIN) != database.value(_LOGIN):
        return None
    # Of a column that may hold anything, a layer shows one type and one SRID.
    name = identifier(*filter(None, (address.schema(), address.table())))
    kind = database.value(_GEOMETRY_TYPE, str(name), address.geometryColumn()) or ""
    typed = re.search(r"\((?!Geometry)\w+(?:,(\d+))?\)$", kind)
    if not typed or int(typed[1] or 0) != _srid(database, rows.source.sourceCrs()):
        return None
    columns = {
        field: field if field == field.strip() else identifier(field) for field in rows.fields
    }
    options = {"source": name, "where": address.sql().strip() or None, "id": columns[rows.key]}
    return Table(options | {"geometry": address.geometryColumn()}, columns)


def is_free_for(database: Database, analysis: str, own: Optional[Table], rows: Input) -> bool:
    """Whether the analysis is new, or is this role's and reads this table or this layer's copy."""
    source = own and str(own.options["source"])
    return bool(database.value(_IS_FREE_FOR, analysis, source, rows.identity))


@contextmanager
def copied(database: Database, analysis: str, rows: Input, is_planar: bool) -> Iterator[Table]:
    """A copy, which takes the last one's name as the job is submitted. A failure undoes that."""
    schema = _schema(database)
    name = _free(f"{analysis}_copy", database.value(_OTHERS, schema, analysis))
    if database.value(_IS_SCHEDULED_ELSEWHERE, analysis, schema, name):
        raise OptionError(
            f"{analysis} has a schedule, which would then read a copy in place of its own table.",
            "Give this run another name.",
        )
    new, old = (f"{name}_{age}_{secrets.token_hex(4)}" for age in ("new", "old"))
    draft, parts = identifier(schema, new), [identifier(n) for n in (schema, name, new, old)]
    columns: dict[str, str] = {}
    for field in rows.fields:
        columns[field] = _free(field, [*_SYSTEM_COLUMNS, *columns.values()])
    key = columns[rows.key] if rows.key else _free("fid", list(columns.values()))
    geometry = _free("geom", [key, *columns.values()])

    request = QgsFeatureRequest().setSubsetOfAttributes(rows.fields, rows.source.fields())
    srid = _copied_srid(database, rows, request, is_planar)
    shape = "Point" if rows.source.wkbType() == QgsWkbTypes.Point else None
    types = {geometry: f"geometry(Point, {srid})" if shape else "geometry"}
    types |= {} if rows.key else {key: "bigint"}
    types |= {columns[f]: type_of(rows.source.fields().field(f)) for f in rows.fields}
    declared = Sql(", ".join(f"{identifier(column)} {kind}" for column, kind in types.items()))
    mark = database.value("kmeans_store.copy_comment({}, {}, {})", analysis, schema, name)
    comments = mark, identifier(geometry), rows.identity
    database.execute(_CREATE, draft, declared, str(draft), *comments, always=True)
    is_done = False
    try:
        _fill(database, draft, list(types.values()), srid, rows, request)
        options = {"source": identifier(schema, name), "where": None, "geometry": geometry}
        replace = compose(_REPLACE, analysis, *parts)
        yield Table(options | {"id": key}, columns, compose(_DO, str(replace)))
        is_done = True
    finally:
        try:
            database.execute(_DO, str(compose(_TIDY, is_done, *parts, str(draft))), always=True)
        except DatabaseError as error:
            database.feedback.pushInfo(f"The table {new} or {old} may be left. {error}")


def type_of(field: QgsField) -> str:
    return _TYPES.get(field.type(), "text")


def _fill(
    database: Database,
    table: Sql,
    types: list[str],
    srid: int,
    rows: Input,
    request: QgsFeatureRequest,
) -> None:
    """Send the features in batches, with an array for each column. QGIS cannot COPY."""
    names = [f"c{i}" for i in range(len(types))]
    values = [f"ST_SetSRID(c0::geometry, {srid})"]
    values += [f"{name}::{kind}" for name, kind in zip(names[1:], types[1:])]
    arrays = ", ".join(["json_array_elements_text({})"] * len(types))
    insert = (
        f"INSERT INTO {{}} SELECT {', '.join(values)} "
        f"FROM ROWS FROM ({arrays}) AS sent ({', '.join(names)})"
    )
    done, total = 0, rows.source.featureCount()
    for batch in _batches(rows, request):
        database.execute(insert, table, *zip(*batch))
        done += len(batch)
        database.feedback.setProgress(100 * done / max(total, done))
    if not done:
        raise DataError("The layer has no features to cluster.", "Check its selection and filter.")


def _batches(rows: Input, request: QgsFeatureRequest) -> Iterator[list[list[Any]]]:
    places = [rows.source.fields().indexOf(field) for field in rows.fields]
    batch, size = [], 0
    for feature in rows.features(request):
        shape = feature.geometry().asWkb().data().hex()
        row = [shape or None] if rows.key else [shape or None, feature.id()]
        batch.append(row + [_text(feature[place]) for place in places])
        size += len(shape) + 20 * len(places) + 20
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _text(value: Any) -> Optional[str]:
    if type(value) in (int, float, str):
        return str(value).replace("\0", "")
    if isinstance(value, QDateTime) and value.timeSpec() != Qt.LocalTime:
        value = value.toUTC()
    if isinstance(value, (QDate, QDateTime, QTime)):
        return value.toString(Qt.ISODateWithMs) or None
    return None if value is None or value == NULL else str(value)


def _srid(database: Database, crs: QgsCoordinateReferenceSystem) -> Optional[int]:
    return database.value(_SRID, crs.authid().upper()) if crs.isValid() else 0


def _copied_srid(
    database: Database, rows: Input, request: QgsFeatureRequest, is_planar: bool
) -> int:
    """A system that the database lacks is left for longitude and latitude."""
    srid = _srid(database, rows.source.sourceCrs())
    if srid is None and is_planar:
        raise DataError(
            "The database does not know the layer's coordinate system.",
            "Reproject the layer to one that has an EPSG code, or cluster in geodesic space.",
        )
    if srid is None:
        request.setDestinationCrs(QgsCoordinateReferenceSystem("EPSG:4326"), rows.transforms)
    return 4326 if srid is None else srid


def _schema(database: Database) -> str:
    if schema := database.value(_SCHEMA):
        return schema
    role = database.value("quote_ident(current_user)")
    raise DatabaseError(
        f"The layer must be copied to the database, and role {role} may not create a table there.",
        f"An administrator can run: CREATE SCHEMA AUTHORIZATION {role}",
    )


def _free(name: str, taken: list[str]) -> str:
    """The name as PostgreSQL can hold it, with a number if it is taken."""
    stem = name.encode()[:59].decode(errors="ignore").strip() or "field"
    return first_free(stem, lambda name: name not in taken)
