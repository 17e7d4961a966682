"""Commands that set a database up."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kmeans_pg.cli.common import emit, uses_database

if TYPE_CHECKING:
    from kmeans_pg.workflows.database import Database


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
    """Check versions, rights, search_path and workers, and print the mend."""
    findings = db.doctor()
    lines = [
        f"{'ok  ' if f.ok else 'FAIL'}  {f.subject}: {f.text}" + (f.mend and f"\n      {f.mend}")
        for f in findings
    ]
    emit(findings, "\n".join(lines))
    if not all(finding.ok for finding in findings):
        raise SystemExit(1)
