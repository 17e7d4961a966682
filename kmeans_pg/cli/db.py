"""Commands for the embedded database."""

import os

import click

from kmeans_pg.cli.common import emit, json_option


@click.group()
def db() -> None:
    """Start or stop the embedded database, or print its URL."""
    from kmeans_pg import progress

    if click.get_current_context().meta.get("db") or os.environ.get("KMEANS_PG_DB"):
        progress.note("This is the embedded database, not the one in --db or KMEANS_PG_DB.")


@db.command()
@json_option
def url() -> None:
    """Print the URL, for psql or QGIS. Starts the database if need be."""
    address = _start()
    emit({"url": address}, address)


@db.command()
@json_option
def start() -> None:
    """Start the database and its worker, installing it on first use. It runs until stopped."""
    from kmeans_pg import embedded

    address, programs = _start(), embedded.programs()
    text = f"Running at {address}\npsql and pg_dump are in {programs}"
    emit({"url": address, "programs": programs}, text)


@db.command()
@json_option
def stop() -> None:
    """Stop the database and its worker. The next command that needs them starts them again."""
    from kmeans_pg import embedded

    stopped = embedded.stop()
    emit({"stopped": stopped}, "Stopped." if stopped else "It was not running.")


def _start() -> str:
    from kmeans_pg import embedded
    from kmeans_pg.workflows import embedded_worker
    from kmeans_pg.workflows.database import Database

    with Database(None) as database:
        embedded_worker.wait_for(database.engine)  # So that psql finds the schemas and a worker.
    return embedded.url()
