"""Commands that set a database up."""

import sys

import click

from kmeans_pg.cli.common import Database, emit, uses_database

_NEXT = """\
These stations are synthetic. For NOAA's real list:

  {program} load --download
  {program} run texas --where "state = 'TX'" -k 10
  {program} report texas -o texas.html"""


@click.command()
@click.argument("file", required=False, type=click.Path())
@click.option(
    "-o",
    "folder",
    default="kmeans-pg-demo",
    metavar="FOLDER",
    show_default=True,
    help="Where to write.",
)
@uses_database
def demo(db: Database, file: str | None, folder: str) -> None:
    """Load, cluster, compare, and write a report and a QGIS project.

    FILE is a GHCND station list, whose Texas stations are clustered if it has any. Without one,
    a synthetic list is made up and kept apart from ghcnd.stations.
    """
    version, (report, project) = db.demo(file, folder=folder)
    parts = [version.text(), f"Open {report} in a browser, and {project} in QGIS."]
    if file is None:
        parts.append(_NEXT.format(program=_program()))
    emit(version.details() | {"files": [report, project]}, "\n\n".join(parts))


def _program() -> str:
    """What starts this program in the user's shell."""
    import shlex
    import shutil
    import subprocess

    path = sys.argv[0].removesuffix(".exe")
    if path.endswith("kmeans-pg") and not shutil.which("kmeans-pg"):
        return subprocess.list2cmdline([path]) if sys.platform == "win32" else shlex.quote(path)
    return "kmeans-pg"


@click.command()
@click.option("--analyst", metavar="ROLE", multiple=True, help="Let this role make analyses too.")
@uses_database
def init(db: Database, analyst: tuple[str, ...]) -> None:
    """Create or upgrade the schemas, and PostGIS where allowed."""
    versions = db.init(*analyst)
    emit(
        versions, "Ready: " + ", ".join(f"{name} {value}" for name, value in versions.items()) + "."
    )


@click.command()
@uses_database
def doctor(db: Database) -> None:
    """Check a set-up, and print the fix for each fault."""
    findings = db.doctor()
    lines = [
        f"{'ok  ' if f.ok else 'FAIL'}  {f.subject}: {f.text}" + (f.mend and f"\n      {f.mend}")
        for f in findings
    ]
    emit(findings, "\n".join(lines))
    if not all(finding.ok for finding in findings):
        raise SystemExit(1)
