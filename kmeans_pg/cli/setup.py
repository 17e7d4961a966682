"""Commands that set a database up."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kmeans_pg.cli.common import emit, uses_database

if TYPE_CHECKING:
    from kmeans_pg.workflows.database import Database


@click.command()
@uses_database
def init(db: Database) -> None:
    """Create or upgrade the schemas, and PostGIS where allowed."""
    versions = db.init()
    emit(
        versions, "Ready: " + ", ".join(f"{name} {value}" for name, value in versions.items()) + "."
    )
