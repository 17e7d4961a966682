"""Commands that make and read versions."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from kmeans_pg.cli.common import Database, emit, uses_database, wants_json
from kmeans_pg.options import flag
from kmeans_pg.spec import all_options, normalise

if TYPE_CHECKING:
    from kmeans_pg.workflows.version import Version

Command = Callable[..., Any]

limit_option = click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help="Rows to print.  [default: 20; all with --json]",
)
dask_option = click.option(
    "--dask", metavar="ADDRESS", help="Send independent fits to this Dask scheduler."
)


def spec_options(names: Iterable[str]) -> Callable[[Command], Command]:
    """Give a command these options of the spec. Those that are not typed come as None."""

    def decorate(command: Command) -> Command:
        for name in reversed(list(names)):
            declared = all_options()[name]
            default = declared.default
            shown = ",".join(default) if isinstance(default, tuple) else default
            help_ = declared.help + ("" if shown in (None, "") else f"  [default: {shown}]")
            command = click.option(flag(name), name, metavar=declared.metavar, help=help_)(command)
        return command

    return decorate


def _emit_version(version: Version, in_full: bool = False) -> None:
    emit(version.details() if wants_json() else None, version.text(in_full))


@click.command()
@click.argument("name")
@spec_options(all_options())
@click.option("--unset", metavar="OPTION", multiple=True, help="Restore an option's default.")
@click.option("--fresh", is_flag=True, help="Choose k and eps anew, and start from no centroids.")
@click.option("--queue", is_flag=True, help="Leave it to a worker, and print the job's id.")
@dask_option
@uses_database
def run(
    db: Database,
    name: str,
    unset: tuple[str, ...],
    fresh: bool,
    queue: bool,
    dask: str | None,
    **typed: Any,
) -> None:
    """Cluster rows, and store the result as the next version.

    Options that are left out keep the values of the analysis's current version.
    """
    options = {option: value for option, value in typed.items() if value is not None}
    defaults = normalise({part.strip(): None for given in unset for part in given.split(",")})
    if both := options.keys() & defaults:
        raise click.UsageError(f"{flag(both.pop())} is both given and unset.")
    if queue and dask:
        raise click.UsageError("With --queue, give --dask to the worker instead.")
    if queue:
        job = db.submit(name, fresh=fresh, **options, **defaults)
        emit({"job": job}, f"Queued job {job}.")
    else:
        _emit_version(db.run(name, fresh=fresh, dask=dask, **options, **defaults))


@click.command("list")
@click.argument("name", required=False)
@uses_database
def list_(db: Database, name: str | None) -> None:
    """List the analyses and their versions."""
    from kmeans_pg.outputs import text

    versions = db.versions(name)
    nothing = "There are no analyses yet. `kmeans-pg run NAME` makes one."
    emit(
        [version.summary() for version in versions],
        text.versions(versions) if versions else nothing,
    )


@click.command()
@click.argument("ref")
@uses_database
def show(db: Database, ref: str) -> None:
    """Print a version's verdict, clusters and scores. REF is NAME or NAME@3."""
    _emit_version(db.show(ref), in_full=True)


@click.command()
@click.argument("first", metavar="REF")
@click.argument("second", metavar="REF")
@limit_option
@uses_database
def compare(db: Database, first: str, second: str, limit: int | None) -> None:
    """Measure how far two results agree.

    REF is NAME, NAME@3 or NAME@3:dbscan. Points are matched by their source ids.
    """
    from kmeans_pg.outputs import text

    found = db.compare(first, second, limit if wants_json() else None)
    most = 20 if limit is None else limit
    emit(found, text.comparison(db.show(found["to"]), found, _names(db, found), most))


@click.command()
@click.argument("first", metavar="REF")
@click.argument("second", metavar="REF")
@limit_option
@uses_database
def diff(db: Database, first: str, second: str, limit: int | None) -> None:
    """List the points that came, left or changed cluster."""
    from kmeans_pg.outputs import text

    most = 20 if limit is None else limit
    found = db.diff(first, second, limit if wants_json() else most)
    emit(found, text.difference(db.show(found["to"]), found, _names(db, found), most))


def _names(db: Database, found: dict[str, Any]) -> dict[str, dict[int, str]]:
    """The names of the clusters on both sides of a comparison."""
    sides = {f"{side}_cluster": db.show(found[side]) for side in ("from", "to")}
    return {side: one.names.get(one.algorithm or "", {}) for side, one in sides.items()}


@click.command()
@click.argument("ref")
@click.option(
    "--from", "source", metavar="TABLE", required=True, help="The table or view to label."
)
@spec_options(["where", "id", "geometry"])
@click.option("--into", metavar="TABLE", help="Write a new table instead of printing CSV.")
@uses_database
def predict(db: Database, ref: str, source: str, into: str | None, **rows: Any) -> None:
    """Label the rows of a table with a version's clusters."""
    from kmeans_pg.outputs.spreadsheet import csv_lines

    found = db.predict(ref, source, into=into, **rows)
    if into:
        emit({"table": into, "rows": len(found)}, f"Wrote {len(found):,} rows to {into}.")
    elif wants_json():
        emit([{"source_id": id_, "cluster_id": cluster} for id_, cluster in found.items()], "")
    else:
        lines = csv_lines({"source_id": found.keys(), "cluster_id": found.values()})
        emit(None, "\n".join(lines))
