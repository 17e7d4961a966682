"""Which analyses and versions there are."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, exists, func, select

from kmeans_pg.errors import DatabaseError, NotFoundError, suggest
from kmeans_pg.records import Header
from kmeans_pg.spec import Ref, in_order, stored_spec
from kmeans_pg.store.tables import analyses, holds, metrics, pins, results, versions


class Analysis(NamedTuple):
    name: str
    owner: str
    current_version: int
    last_version: int  # Numbers are never reused, nor are the ids of retired clusters.
    next_cluster_ids: dict[str, int]
    is_mine: bool  # Whether this role has the owner's rights.


def analysis(connection: Connection, name: str) -> Analysis | None:
    """The analysis, if there is one that this role may see."""
    query = select(analyses, func.kmeans_store.owns(analyses.c.analysis))
    row = connection.execute(query.where(analyses.c.analysis == name)).first()
    return Analysis(*row) if row else None


def names(connection: Connection) -> list[str]:
    """Those of the analyses that this role may see."""
    return list(connection.scalars(select(analyses.c.analysis).order_by(analyses.c.analysis)))


def existing(connection: Connection, name: str) -> Analysis:
    """The analysis, or an error that suggests another."""
    if found := analysis(connection, name):
        return found
    raise NotFoundError(
        f'There is no analysis "{name}", or it is not shared with you.',
        suggest(name, names(connection)) or f"Make it with `kmeans-pg run {name}`.",
    )


def owned(connection: Connection, name: str) -> Analysis:
    """The analysis, which this role must own to go on."""
    found = existing(connection, name)
    if not found.is_mine:
        quoted = connection.scalar(select(func.quote_ident(found.owner)))
        raise DatabaseError(
            f'Only its owner, "{found.owner}", may change {name}.',
            f"If it was shared with you to run, use `kmeans-pg run {name} --queue`. "
            f"To act for that role, have it granted to yours: GRANT {quoted} TO CURRENT_USER. "
            f"If that role is gone, the administrator can run `kmeans-pg adopt {name}`.",
        )
    return found


def other_owner(connection: Connection, name: str) -> str | None:
    """The role that a run must act as, where that is not the connection's own."""
    owner, me = connection.execute(
        select(func.kmeans_store.owner_of(name), func.current_user())
    ).one()
    if owner and not analysis(connection, name):
        raise DatabaseError(f'"{name}" is another role\'s analysis.', "Choose another name.")
    return owner if owner and owned(connection, name).owner != me else None


def to_run(connection: Connection, name: str) -> Analysis | None:
    """The analysis, or None for a new one. Its filter may only ever run as its owner."""
    if other_owner(connection, name):
        raise DatabaseError(f'"{name}" has just passed to another owner.', "Try again.")
    check_analyst(connection, "make analyses")
    return analysis(connection, name)


def check_analyst(connection: Connection, purpose: str) -> None:
    """Refuse a role that may only read."""
    may_create = select(
        func.current_user(), func.has_table_privilege("kmeans_store.analyses", "INSERT")
    )
    role, allowed = connection.execute(may_create).one()
    if not allowed:
        raise DatabaseError(
            f'Role "{role}" may not {purpose}.',
            f"Whoever set kmeans_pg up can run `kmeans-pg init --analyst {role}`.",
        )


def headers(connection: Connection, name: str | None = None) -> list[Header]:
    """The versions of an analysis, or of all, oldest first."""
    query = _headers() if name is None else _headers().where(versions.c.analysis == name)
    return [_header(*row) for row in connection.execute(query)]


def header(connection: Connection, ref: Ref) -> Header:
    """The version that a reference names."""
    wanted = analyses.c.current_version if ref.version is None else ref.version
    query = _headers().where(versions.c.analysis == ref.analysis, versions.c.version == wanted)
    if not (row := connection.execute(query).first()):
        current = existing(connection, ref.analysis).current_version
        raise NotFoundError(
            f"{ref.analysis} has no version {ref.version}.",
            f"The current one is {current}; `kmeans-pg list {ref.analysis}` shows the others.",
        )
    found = _header(*row)
    if ref.algorithm and ref.algorithm not in found.algorithms:
        raise NotFoundError(
            f'{found.ref} has no result for "{ref.algorithm}".',
            suggest(ref.algorithm, found.algorithms),
        )
    return found


def read_digest(connection: Connection, name: str) -> str | None:
    """The hash of the current version's rows as they were read, if its release stored one."""
    current = func.kmeans_store.current_number(name)
    return connection.scalar(
        select(versions.c.read_digest).filter_by(analysis=name, version=current)
    )


def held_with(connection: Connection, current: Header, digest: str, above: float) -> int | None:
    """The held version that has these rows, and differs from the current one by `above` a share."""
    query = select(func.max(versions.c.version)).join_from(versions, holds)
    return connection.scalar(
        query.where(
            versions.c.analysis == current.analysis,
            versions.c.previous == current.number,
            versions.c.digest == digest,
            holds.c.share > above,
            ~holds.c.overtaken,
        )
    )


def never_accepted(connection: Connection, name: str) -> set[int]:
    """The versions that are held, or were until a later one became current."""
    return set(connection.scalars(select(holds.c.version).filter_by(analysis=name)))


def metrics_of(connection: Connection, version: Header) -> dict[str, dict[str, float | None]]:
    """{algorithm: {name: value}}."""
    found: dict[str, dict[str, float | None]] = {name: {} for name in version.algorithms}
    query = select(metrics.c.algorithm, metrics.c.name, metrics.c.value).order_by(metrics.c.name)
    query = query.filter_by(analysis=version.analysis, version=version.number)
    for algorithm, name, value in connection.execute(query):
        found[algorithm][name] = value
    return found


def _header(*row: Any) -> Header:
    found = Header(*row)
    return replace(found, spec=stored_spec(found.spec), options=in_order(found.options))


def _headers() -> Select[*tuple[Any, ...]]:
    computed = {
        "number": versions.c.version,
        "is_current": versions.c.version == analyses.c.current_version,
        **{
            mark: exists().where(
                of.analysis == versions.c.analysis, of.version == versions.c.version, *more
            )
            for mark, of, more in (("pinned", pins.c, []), ("held", holds.c, [~holds.c.overtaken]))
        },
        "capabilities": select(func.jsonb_object_agg(results.c.algorithm, results.c.capabilities))
        .filter_by(analysis=versions.c.analysis, version=versions.c.version)
        .scalar_subquery(),
    }
    columns = [
        computed[f.name] if f.name in computed else versions.c[f.name] for f in fields(Header)
    ]
    return (
        select(*columns)
        .join_from(versions, analyses, versions.c.analysis == analyses.c.analysis)
        .order_by(versions.c.analysis, versions.c.version)
    )
