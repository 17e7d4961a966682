"""Commands that write a version as a map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kmeans_pg.cli.common import emit, uses_database
from kmeans_pg.spec import Ref

if TYPE_CHECKING:
    from kmeans_pg.workflows.database import Database

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")


@click.command()
@click.argument("ref")
@click.option("-o", "--output", metavar="FILE", help="A .qgz or .qgs.  [default: NAME.qgz]")
@overwrite_option
@click.option(
    "--store-styles",
    is_flag=True,
    help="Also style the layers for QGIS's browser, in public.layer_styles.",
)
@uses_database
def qgis(db: Database, ref: str, output: str | None, overwrite: bool, store_styles: bool) -> None:
    """Write a styled QGIS project.

    With NAME it repaints as versions are published; with NAME@3 it stays on that one.
    """
    path = output or f"{Ref.parse(ref).analysis}.qgz"
    names = db.qgis(ref, path, overwrite=overwrite, store_styles=store_styles)
    emit({"path": path, "layers": names}, f"Wrote {path}, with {len(names)} layers.")


@click.command()
@click.argument("ref")
@click.option(
    "-o", "--output", metavar="FILE", help="A .gpkg, .geojson or .csv.  [default: NAME.gpkg]"
)
@click.option(
    "--layer",
    metavar="KIND",
    help="Such as centroids or outlines.  [default: all in a GeoPackage, else points]",
)
@overwrite_option
@uses_database
def export(db: Database, ref: str, output: str | None, layer: str | None, overwrite: bool) -> None:
    """Write a GeoPackage with its styles, GeoJSON or CSV.

    REF is NAME, NAME@3 or NAME@3:dbscan.
    """
    path = output or f"{Ref.parse(ref).analysis}.gpkg"
    counts = db.export(ref, path, layer=layer, overwrite=overwrite)
    lines = [f"  {name}: {count:,}" for name, count in counts.items()]
    emit({"path": path, "layers": counts}, "\n".join([f"Wrote {path}.", *lines]))
