"""Commands that name clusters, and keep, remove and share versions."""

import click

from kmeans_pg.cli.common import Database, emit, uses_database
from kmeans_pg.words import count, printable


@click.command("name")
@click.argument("ref")
@click.argument("cluster_id", metavar="ID", type=int)
@click.argument("text", required=False)
@click.option("--remove", is_flag=True, help="Remove its name.")
@uses_database
def name_cluster(db: Database, ref: str, cluster_id: int, text: str | None, remove: bool) -> None:
    """Name a cluster, in every version that has its id.

    REF is NAME for a cluster of k-means, or such as NAME:dbscan.
    """
    if remove == (text is not None):
        raise click.UsageError("Give either the name, in quotes, or --remove.")
    version = db.name(ref, cluster_id, text)
    analysis, algorithm = version.analysis, version.algorithm or ""
    name = (text or "").strip()
    now = f'is now "{name}"' if name else "has no name of yours now"
    if name and cluster_id not in version.names.get(algorithm, {}):
        now += f", but version {version.number} has no cluster with that id"
    said = f"Cluster {cluster_id} of {analysis}:{algorithm} {now}."
    if ":" not in ref and (listed := db.show(ref).featured) != algorithm:
        said += f" To name those that `show` lists, write {analysis}:{listed}."
    named = {"analysis": analysis, "algorithm": algorithm, "cluster_id": cluster_id, "name": name}
    emit(named, printable(said))


@click.command()
@click.argument("ref")
@click.option("--remove", is_flag=True, help="Unpin it.")
@uses_database
def pin(db: Database, ref: str, remove: bool) -> None:
    """Keep a version from being pruned or dropped."""
    version = db.pin(ref, remove=remove)
    emit(version.summary(), f"{version.ref} is {'no longer ' * remove}pinned.")


@click.command()
@click.argument("ref")
@uses_database
def rollback(db: Database, ref: str) -> None:
    """Make an earlier version current again.

    The next run inherits that version's options. The schedule is paused. Nothing is deleted.
    """
    from kmeans_pg.options import spell

    version = db.rollback(ref)
    spec = _escaped(spell(version.options))
    emit(version.summary(), f"{version.ref} is current, and so is its spec: {spec}")


@click.command()
@click.argument("name")
@click.option(
    "--keep", type=int, required=True, metavar="N", help="How many of the newest to keep."
)
@uses_database
def prune(db: Database, name: str, keep: int) -> None:
    """Delete old versions, but never a pinned or the current one."""
    numbers = db.prune(name, keep=keep)
    gone = ", ".join(f"{name}@{number}" for number in numbers)
    emit({"analysis": name, "deleted": numbers}, f"Deleted {gone or 'nothing'}.")


@click.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@uses_database
def drop(db: Database, name: str, yes: bool) -> None:
    """Delete an analysis with all its versions."""
    from kmeans_pg.workflows.version_admin import check_not_a_version

    if not yes:
        versions = count(len(db.versions(check_not_a_version(name))), "version")
        click.confirm(
            f"Delete {name} and its {versions} permanently? (--yes skips this)",
            abort=True,
            err=True,
        )
    deleted = db.drop(name)
    emit(
        {"analysis": name, "deleted": deleted},
        f"Dropped {name} and its {count(deleted, 'version')}.",
    )


@click.command()
@click.argument("name")
@click.argument("role")
@click.option("--run", is_flag=True, help="Also let it have a worker run the analysis again.")
@uses_database
def grant(db: Database, name: str, role: str, run: bool) -> None:
    """Let an existing role read one analysis."""
    db.grant(name, role, run=run)
    emit(
        {"analysis": name, "role": role, "may_run": run},
        f"{role} may read{' and re-run' * run} {name}.",
    )


@click.command()
@click.argument("name")
@click.argument("role")
@uses_database
def revoke(db: Database, name: str, role: str) -> None:
    """Stop sharing an analysis with a role."""
    db.revoke(name, role)
    emit({"analysis": name, "role": role}, f"{name} is no longer shared with {role}.")


@click.command()
@click.argument("name")
@uses_database
def adopt(db: Database, name: str) -> None:
    """As the administrator, take over another role's analysis.

    Its schedule is paused. A run will execute what its saved source, filter and search path
    name with your rights, so they are printed to be read first.
    """
    from kmeans_pg.options import spell

    version = db.adopt(name)
    lines = [
        f"{name} is yours now. Its spec: {spell(version.options)}",
        f"  Source:       {version.spec['source']}",
        f"  Filter:       {version.spec['where'] or 'none'}",
        f"  Search path:  {version.settings.get('search_path') or 'none'}",
        "A run will execute the views, functions and operators that these name, with your rights. "
        "Check them first.",
    ]
    emit(version.summary() | {"settings": version.settings}, "\n".join(map(_escaped, lines)))


def _escaped(text: str) -> str:
    """With nothing hidden. As a space, a line feed would make the SQL after -- seem a comment."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
