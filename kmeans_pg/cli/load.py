"""The command that loads files."""

import sys
from typing import Any

import click

from kmeans_pg.cli.common import Database, emit, uses_database


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path())
@click.option("--download", is_flag=True, help="Fetch NOAA's current lists.")
@click.option(
    "--where",
    metavar="SQL",
    help="With --download: also the daily records of these rows of ghcnd.coverage.",
)
@click.option("--sync", is_flag=True, help="Also remove stored rows that the files do not have.")
@click.option("--yes", is_flag=True, help="With --sync: do not ask before removing most rows.")
@click.option("--into", metavar="TABLE", help="Make this table from a file of any format.")
@click.option("--replace", is_flag=True, help="With --into: replace the table if it exists.")
@click.option("--update", is_flag=True, help="With --into: add and change its rows, by key.")
@click.option(
    "--layer", metavar="NAME", help="With --into: the layer or sheet, if there are several."
)
@click.option(
    "--x", metavar="COLUMN", help="With --into: the longitude or easting, by name or number."
)
@click.option(
    "--y", metavar="COLUMN", help="With --into: the latitude or northing, by name or number."
)
@click.option("--wkt", metavar="COLUMN", help="With --into: the column of geometries as WKT.")
@click.option(
    "--srid", metavar="CODE", help="With --into: the coordinates' EPSG code; 0 for a plane."
)
@click.option("--id", metavar="COLUMN", help="With --into: the key; row_number numbers the rows.")
@click.option(
    "--day-first/--month-first",
    default=None,
    help="With --into: how to read a date like 01/02/2024.",
)
@uses_database
def load(db: Database, files: tuple[str, ...], **options: Any) -> None:
    """Load GHCND lists and daily records, or any vector file, workbook or CSV.

    --into reads GeoPackage, shapefile, GeoJSON, FlatGeobuf, KML, GPX, FileGDB, GeoParquet, XLSX,
    ODS and CSV, also in a zip.

    Files may be plain or gzipped, and a folder stands for the files in it. Each is recognised by
    its content. If any line is bad, nothing is loaded; but with --download --where, the lists
    stay if a daily record fails.
    """
    from kmeans_pg.cli.terminal import clear_progress
    from kmeans_pg.workflows.load import UnconfirmedError

    try:
        report = db.load(*files, **options)
    except UnconfirmedError as error:  # Asked after the rollback, so that no lock waits for it.
        if not _is_interactive():
            raise
        clear_progress()
        click.confirm(f"{error.message} Remove them? (--yes skips this)", abort=True, err=True)
        report = db.load(*files, **options | {"yes": True})
    emit(report, str(report))


def _is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
