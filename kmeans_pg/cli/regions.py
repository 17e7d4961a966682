"""The command for regional frequency analysis."""

import click

from kmeans_pg.cli.common import Database, emit, uses_database


@click.command()
@click.argument("ref")
@click.option("--stations", is_flag=True, help="Also list each station's return levels.")
@uses_database
def regions(db: Database, ref: str, stations: bool) -> None:
    """Test clusters as rainfall regions, and estimate return levels.

    This is Hosking and Wallis's method, on the annual maxima of the stations whose daily records
    are loaded. The result is stored with the version, and asking again shows the same.
    """
    from kmeans_pg.rainfall import region_text as text

    found = db.regions(ref)
    emit(found, text.describe(found, stations))
