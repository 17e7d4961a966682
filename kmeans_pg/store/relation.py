"""Finding a user's table or view, and the columns that a spec means in it."""

import json
import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from psycopg import sql

from kmeans_pg.errors import DataError, NotFoundError, suggest
from kmeans_pg.spec import Spec
from kmeans_pg.store.user_queries import Ask

TIME_TYPES = "date", "timestamp", "timestamptz"

_RELATIONS = sql.SQL("""
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')""")
# A SQL_ASCII database may hold any bytes, and refuses to send as UTF-8 those that are not.
_ENCODING = sql.SQL("CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END")
# Our tables depend on no type of a user's: a domain counts as its base, and any other as text.
_BUILT_IN = sql.SQL("""
    WITH RECURSIVE bases(type, typmod) AS (
        SELECT atttypid, atttypmod
        UNION ALL SELECT typbasetype, typtypmod FROM pg_type JOIN bases ON oid = type)
    SELECT coalesce(min(format_type(type, typmod)), 'text') FROM bases JOIN pg_type ON oid = type
    WHERE typnamespace = 'pg_catalog'::regnamespace AND typname !~ '^_?reg'""")
_DESCRIBE = sql.SQL("""
    SELECT convert_to(json_build_object(
        'schema', n.nspname, 'name', c.relname, 'spelling', format('%I.%I', n.nspname, c.relname),
        'unchecked_text', getdatabaseencoding() = 'SQL_ASCII',
        'bytes', CASE WHEN c.relkind IN ('r', 'm') AND NOT c.relhassubclass
                      THEN pg_relation_size(c.oid) END,
        'key', ARRAY(SELECT attname
                     FROM pg_constraint, unnest(conkey) WITH ORDINALITY AS k(number, position),
                          pg_attribute
                     WHERE conrelid = c.oid AND contype = 'p' AND attrelid = c.oid
                       AND attnum = number ORDER BY position),
        'columns', (SELECT json_object_agg(attname, json_build_array(
                               base.typname, base.typcategory = 'N',
                               format_type(atttypid, atttypmod), ({built_in})) ORDER BY attnum)
                    FROM pg_attribute
                    JOIN pg_type AS t ON t.oid = atttypid
                    JOIN pg_type AS base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
                    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    )::text, {encoding}) {relations}
      AND (n.nspname || '.' || c.relname = {name}
           OR c.relname = {name} AND pg_table_is_visible(c.oid))""")
_SPATIAL = sql.SQL("""
    SELECT convert_to(format('%I.%I', n.nspname, c.relname), {encoding}) {relations}
      AND n.nspname NOT IN ('kmeans', 'kmeans_layers', 'kmeans_store')
      AND EXISTS (SELECT FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
                  WHERE attrelid = c.oid AND t.typname IN ('geometry', 'geography'))""")


class ColumnType(NamedTuple):
    base: str  # geometry
    is_number: bool
    spelling: str  # geometry(Point,4326)
    built_in: str  # The type under which a key is stored.


@dataclass(frozen=True)
class Relation:
    """A table or view."""

    schema: str
    name: str
    spelling: str  # As SQL writes it, with its schema.
    bytes: int | None  # Known only for plain tables.
    unchecked_text: bool  # The database is SQL_ASCII, so text may be any bytes.
    key: list[str]
    columns: dict[str, ColumnType]

    def column(self, name: str) -> str:
        """The column of this name, as typed or as SQL would read it."""
        for spelling in (name, _folded(name)):
            if spelling in self.columns:
                return spelling
        raise NotFoundError(
            f'Column "{name}" is not in {self.spelling}.', suggest(name, self.columns)
        )

    def resolve(self, spec: Spec) -> Spec:
        """The spec with its source and columns filled in, and spelled as the catalog has them."""
        label = spec.label or next((name for name in self.columns if name.lower() == "name"), None)
        return replace(
            spec,
            source=self.spelling,
            id=",".join(self.key_columns(spec.id)),
            geometry=self._geometry(spec.geometry),
            label=label and self.column(label),
            features=tuple(dict.fromkeys(map(self._number, spec.features))),
            describe=tuple(dict.fromkeys(map(self._described, spec.describe))),
            weight=spec.weight and self._number(spec.weight),
            time=spec.time and self._time(spec.time),
            by=spec.by and self.column(spec.by),
        )

    def key_columns(self, given: str | None) -> list[str]:
        """The columns that tell rows apart."""
        if given:
            names = [given] if given in self.columns else given.split(",")
            return [self.column(name.strip()) for name in names]
        if key := self.key or [name for name in self.columns if name.lower() == "id"][:1]:
            return key
        raise DataError(
            f'{self.spelling} has no primary key and no column "id".',
            "Name a unique column with --id.",
        )

    def key_types(self, given: str | None) -> dict[str, str]:
        return {name: self.columns[name].built_in for name in self.key_columns(given)}

    def _geometry(self, given: str | None) -> str:
        spatial = [c for c, kind in self.columns.items() if kind.base in ("geometry", "geography")]
        if not spatial:
            raise DataError(
                f"{self.spelling} has no geometry or geography column.",
                "Cluster a view that adds one, such as ST_Point(longitude, latitude, 4326).",
            )
        if given is None and len(spatial) == 1:
            return spatial[0]
        if given is not None and self.column(given) in spatial:
            return self.column(given)
        problem = f'"{given}" is not a geometry' if given else "There are several geometries"
        raise DataError(
            f"{problem} in {self.spelling}.", f"Pick one with --geometry: {', '.join(spatial)}."
        )

    def _described(self, given: str) -> str:
        name = self.column(given)
        if (kind := self.columns[name]).base in ("geometry", "geography", "raster", "bytea"):
            raise DataError(
                f'Column "{name}" of {self.spelling} holds {kind.spelling}, which has no profile.',
                "--describe takes numbers, text, booleans and dates.",
            )
        return name

    def _time(self, given: str) -> str:
        name = self.column(given)
        if (kind := self.columns[name]).base not in TIME_TYPES:
            raise DataError(
                f'Column "{name}" of {self.spelling} holds {kind.spelling}, not times.',
                "Name a date or a timestamp, or cluster a view that makes one with ::date.",
            )
        return name

    def _number(self, given: str) -> str:
        name = self.column(given)
        kind = self.columns[name]
        if not kind.is_number and kind.base != "bool":
            raise DataError(
                f'Column "{name}" of {self.spelling} holds {kind.spelling}, not numbers.',
                "Cluster a view that casts it.",
            )
        return name


def find(ask: Ask, name: str) -> Relation:
    """The table or view of this name, as typed or as SQL would read it."""
    parts = {"relations": _RELATIONS, "encoding": _ENCODING, "built_in": _BUILT_IN}
    for spelling in dict.fromkeys((_folded(name), name)):
        for (packed,) in ask(_DESCRIBE.format(**parts, name=spelling), 1):
            found = json.loads(packed.decode(errors="replace"))
            columns = {c: ColumnType(*kind) for c, kind in (found.pop("columns") or {}).items()}
            return Relation(**found, columns=columns)
    if re.search(r"/|\.(csv|tsv|txt|gz|zip|gpkg|shp|\w*json|km[lz]|xlsx|parquet)$", name.lower()):
        hint = (
            "If that is a file, check its path. `predict` and jobs cannot read files: first make "
            "it a table with `kmeans-pg load FILE --into TABLE`."
        )
        raise NotFoundError(f'There is no table or view "{name}".', hint)
    known = [table.decode(errors="replace") for (table,) in ask(_SPATIAL.format(**parts), 1)]
    # The same guess in each schema, so that a name with no schema finds its like.
    guesses = [name, *(f"{table.partition('.')[0]}.{name}" for table in known)]
    guess = max(guesses, key=lambda guess: any(table.startswith(guess) for table in known))
    raise NotFoundError(f'There is no table or view "{name}".', suggest(guess, known))


def _folded(name: str) -> str:
    """Names in double quotes lose them, and the rest goes to lower case."""
    return re.sub(
        r'"((?:[^"]|"")+)"|[^"]+',
        lambda part: part[1].replace('""', '"') if part[1] else part[0].lower(),
        name,
    )
