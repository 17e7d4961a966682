"""`run --from FILE`: the file is loaded into a table that belongs to the analysis."""

import os
import re
from collections.abc import Callable
from itertools import count
from typing import Any

from sqlalchemy import Engine

from kmeans_pg import progress, workflows
from kmeans_pg.errors import KMeansPGError
from kmeans_pg.options import Options
from kmeans_pg.paths import path_of
from kmeans_pg.spec import Ref, normalise
from kmeans_pg.store import catalog
from kmeans_pg.store.connection import transaction

# The table's comment. A table without it is the user's own, and is never changed.
_MARK = "Loaded by `kmeans-pg run {} --from FILE`, which overwrites it."


def as_options(engine: Callable[[], Engine], name: str, typed: dict[str, Any]) -> Options:
    """Checked options. A source that is a file or a GeoDataFrame is replaced by its table."""
    key = next((key for key in ("source", "from") if key in typed), "source")
    if not _is_data(source := typed.get(key)):
        return normalise(typed)
    options = normalise(typed | {key: None})  # A bad option shows before the load.
    return options | {"source": _load(engine(), name, source, options)}


def _is_data(source: Any) -> bool:
    if isinstance(source, str):  # Most are tables, which need no reader to be imported.
        exists = os.path.exists(path_of(source))  # noqa: PTH110 (A long name is no error.)
        return exists and (os.sep in source or workflows.load.is_data_file(source))
    return isinstance(source, os.PathLike) or hasattr(source, "columns")


def _load(engine: Engine, name: str, source: Any, given: Options) -> str:
    from kmeans_pg.store import points_table

    mark = _MARK.format(name)
    with transaction(engine, read_only=True) as connection:
        analysis = catalog.to_run(connection, name)  # Refuse another role's before the load.
        saved = catalog.header(connection, Ref(name)).options if analysis else {}
        names = (name + ("", "_file", f"_file_{n}")[min(n, 2)] for n in count())
        table = next(one for one in names if points_table.is_free(connection, one, mark))
        is_same = saved.get("source") == points_table.spelling(connection, table)
    key = ((saved if is_same else {}) | given).get("id")
    key = None if not key or key == "id" or "," in key else key  # "id" may be a generated one.
    try:
        report = workflows.load.refresh(engine, source, table, key)
    except KMeansPGError as error:
        if not set(re.findall(r"--[a-z-]+", error.hint)) - {"--id"}:
            raise
        hint = "Give that to `kmeans-pg load FILE --into TABLE`, and then run --from TABLE."
        if hasattr(source, "columns"):
            hint = 'Give that to db.load(frame, into="TABLE"), and then run with source="TABLE".'
        raise type(error)(error.message, f"{error.hint} {hint}") from None
    with transaction(engine) as connection:
        points_table.comment(connection, table, mark)
    progress.note(str(report))
    return report.tables[0].table
