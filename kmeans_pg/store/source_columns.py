"""Reading a source's own columns, and pairing them with the rows that a version stored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from psycopg.sql import SQL, Composable
from sqlalchemy import Connection

from kmeans_pg.errors import DatabaseError, DataError
from kmeans_pg.records import Flags, Header, Snapshot
from kmeans_pg.spec import Spec
from kmeans_pg.store import column_values, relation, settings, source
from kmeans_pg.store.connection import driver
from kmeans_pg.store.dataframes import decoded
from kmeans_pg.store.relation import TIME_TYPES, Relation
from kmeans_pg.store.user_queries import Ask

EVERY = "*"

_READABLE = SQL("""
    SELECT convert_to(attname, 'UTF8') FROM pg_attribute
    WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped
      AND has_column_privilege(attrelid, attnum, 'SELECT')""")
_SKIPPED = "SELECT source_id FROM kmeans.skipped WHERE (analysis, version) = (%s, %s)"


class Differences(NamedTuple):
    """How a source differs from a version, by id."""

    gone: list[str]  # Or hidden from this role.
    changed: list[str]
    new: list[str]


@dataclass(frozen=True)
class SourceColumns:
    frame: pd.DataFrame  # By id, in the version's stored order. Gone and changed rows are empty.
    differences: Differences
    denied: list[str]  # The columns that this role may not read.


def read(
    connection: Connection,
    ask: Ask,
    version: Header,
    stored: Snapshot,
    names: Sequence[str],
    is_owner: bool,
) -> SourceColumns:
    """The named columns as they are now. `stored` has all that the version keeps of its rows."""
    table = relation.find(ask, version.spec["source"])
    allowed = {name.decode() for (name,) in ask(_READABLE.format(table.spelling), 1)}
    if not allowed:
        raise DatabaseError(
            f"This role may not read {table.spelling}.", "Ask its owner for SELECT."
        )
    spec = _still_there(version, table, allowed)
    if EVERY in names:
        wanted = [name for name in table.columns if name != spec.geometry]
        denied = [name for name in wanted if name not in allowed]
    else:
        wanted, denied = list(map(table.column, names)), []
    kinds = {name: table.columns[name].base for name in wanted if name not in denied}
    fields = {name: column_values.field(name, kinds[name], table.unchecked_text) for name in kinds}

    own = settings.current(connection)
    # The owner's search path would let the owner's functions run with another role's rights.
    under = own | version.settings | ({} if is_owner else {"search_path": own["search_path"]})
    ids = pd.Index(decoded(stored.ids), object)

    def rows_where(condition: Composable) -> Snapshot:
        extra = source.Extra(fields, condition)
        return source.read(connection, ask, table, spec, under, version.srid, extra=extra)

    *preferred, last = _conditions(table, spec, ids, is_owner)
    now = None
    for condition in preferred:
        with suppress(DataError):
            now = rows_where(condition)
    now = rows_where(last) if now is None else now

    skipped = driver(connection).execute(_SKIPPED, [version.analysis, version.number])
    positions, differences = _paired(stored, ids, now, {id_ for (id_,) in skipped}, spec)
    columns = {
        name: column_values.typed(now.columns[name], kind).take(positions, allow_fill=True)
        for name, kind in kinds.items()
    }
    return SourceColumns(pd.DataFrame(columns, ids, copy=False), differences, denied)


def _still_there(version: Header, table: Relation, allowed: set[str]) -> Spec:
    """How to read a row's key and location, and those other stored values that can still be had."""
    then = version.spec
    there = allowed.intersection(table.columns)
    numbers = {n for n in there if table.columns[n].is_number or table.columns[n].base == "bool"}
    times = {n for n in there if table.columns[n].base in TIME_TYPES}
    spec = Spec(
        **{name: then[name] for name in ("source", "where", "id", "geometry", "space")},
        features=tuple(then["features"]) if numbers.issuperset(then["features"]) else (),
        weight=then["weight"] if then["weight"] in numbers else None,
        time=then["time"] if then["time"] in times else None,
    )
    return replace(table.resolve(spec), label=then["label"] if then["label"] in there else None)


def _conditions(table: Relation, spec: Spec, ids: pd.Index, is_owner: bool) -> Sequence[Composable]:
    """Which rows to read: the better condition first, as the filter may no longer be valid."""
    names = table.key_columns(spec.id)
    key = source.key_of(names)
    has_key = SQL("({})::text IS NOT NULL").format(key)
    if not spec.where:
        return [has_key]
    meets_filter = SQL("{} AND ({}\n)").format(has_key, SQL(spec.where))
    if table.key and set(table.key) <= set(names):  # A row keeps its values if it left the filter.
        is_stored = SQL("({})::text = ANY ({}::text[])").format(key, ids.tolist())
        return [SQL("{} OR {}").format(meets_filter, is_stored), is_stored][not is_owner :]
    if is_owner:  # A row outside the filter may have the same id.
        return [meets_filter]
    raise DataError(
        f'Only the filter tells the rows of {table.spelling} apart, as "{spec.id}" is not its '
        "primary key, and the filter runs only for the analysis's owner.",
        "Ask the owner for the export.",
    )


def _paired(
    stored: Snapshot, ids: pd.Index, now: Snapshot, skipped: set[str], spec: Spec
) -> tuple[NDArray[np.intp], Differences]:
    """For each stored row, the one row with its id and its stored values, or -1."""
    current_ids = decoded(now.all_ids)
    among_stored = ids.get_indexer(pd.Index(current_ids, object))
    rows = np.flatnonzero(among_stored[: len(now)] >= 0)
    at = among_stored[rows]
    if spec.space == "geodesic":  # As a run does.
        x = now.locations[:, 0]
        x -= np.where(np.abs(x) > 180, np.copysign(360, x), 0)
    same = _equal(stored.locations[at], now.locations[rows])
    if 2 * same.sum() < len(same):  # The ids were given out anew, and may agree by chance.
        same[:] = False
    for name in ("labels", "weights", "features", "times", "shape_hashes"):
        before, after = getattr(stored, name), getattr(now, name)
        if before is not None and after is not None:
            same &= _equal(before[at], after[rows])
    positions = np.full(len(ids), -1)
    positions[at[same]] = rows[same]
    positions[np.bincount(at[same], minlength=len(ids)) > 1] = -1
    is_there = np.zeros(len(ids), bool)
    is_there[among_stored[among_stored >= 0]] = True
    new = [id_ for id_ in current_ids[among_stored < 0] if id_ not in skipped]
    changed = is_there & (positions < 0)
    return positions, Differences(ids[~is_there].tolist(), ids[changed].tolist(), new)


def _equal(before: NDArray[Any], after: NDArray[Any]) -> Flags:
    """Row by row. Another release of PROJ may change a coordinate's last digits."""
    is_float = before.dtype.kind == "f"
    same = np.abs(before - after) <= 1e-11 * np.abs(before) if is_float else before == after
    return same.all(axis=1) if same.ndim > 1 else same
