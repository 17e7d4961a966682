"""Commands that write a version to files: a report, a QGIS project, or layers."""

import click

from kmeans_pg.cli.common import Database, emit, uses_database
from kmeans_pg.spec import Ref

overwrite_option = click.option("--overwrite", is_flag=True, help="Replace files that exist.")


@click.command()
@click.argument("ref")
@click.option("-o", "--output", type=click.Path(), help="The page.  [default: NAME.html]")
@click.option(
    "--figures", metavar="DIR", type=click.Path(), help="Also save each figure in this folder."
)
@click.option(
    "--format", "format_", type=click.Choice(["png", "svg"]), help="Of --figures.  [default: png]"
)
@overwrite_option
@uses_database
def report(
    db: Database,
    ref: str,
    output: str | None,
    figures: str | None,
    format_: str | None,
    overwrite: bool,
) -> None:
    """Write a version's report: one HTML file that needs no network.

    REF is NAME or NAME@3.
    """
    if format_ and figures is None:
        raise click.UsageError("--format is the format of --figures, which is not given.")
    version = db.show(ref)
    output = f"{version.analysis}.html" if output is None else output
    page, *images = db.report(
        version, output, figures=figures, format=format_ or "png", overwrite=overwrite
    )
    also = f", and {len(images)} figures in {figures}" if images else ""
    emit({"report": page, "figures": images}, f"Wrote {page}{also}.")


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


@click.command("qgis-plugin")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    default="kmeans_pg.zip",
    show_default=True,
    help="The zip to write.",
)
@overwrite_option
@click.option("--no-connection", is_flag=True, help="Leave the database's address out of it.")
@uses_database
def qgis_plugin(db: Database, output: str, overwrite: bool, no_connection: bool) -> None:
    """Write the QGIS plugin, which clusters layers from the Processing Toolbox.

    It adds a connection to this database to QGIS, with no password.
    """
    from kmeans_pg.workflows.qgis import write_plugin

    write_plugin(None if no_connection else lambda: db.engine, output, overwrite)
    steps = (
        "In QGIS, use Plugins > Manage and Install Plugins > Install from ZIP.\n"
        "Then open Processing > Toolbox > kmeans_pg > Cluster a layer."
    )
    emit({"path": output}, f"Wrote {output}.\n{steps}")


@click.command()
@click.argument("ref")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="A .gpkg, .geojson, .csv, .xlsx, .shp or .parquet.  [default: NAME.gpkg]",
)
@click.option(
    "--layer",
    metavar="KIND",
    help="Such as centroids or zones.  [default: all in a GeoPackage, else the rows]",
)
@click.option(
    "--columns",
    metavar="LIST",
    default="*",
    help="Which of the source's own columns to include, or '' for none.  [default: all]",
)
@overwrite_option
@uses_database
def export(
    db: Database, ref: str, output: str | None, layer: str | None, columns: str, overwrite: bool
) -> None:
    """Write layers to a file, with the source's columns.

    REF is NAME, NAME@3 or NAME@3:dbscan. A GeoPackage also holds a styled QGIS project with a
    print layout, which needs no database.
    """
    path = output or f"{Ref.parse(ref).analysis}.gpkg"
    counts = db.export(ref, path, layer=layer, columns=columns, overwrite=overwrite)
    lines = [f"  {name}: {count:,}" for name, count in counts.items()]
    if path.lower().endswith(".gpkg"):
        lines.append("In QGIS, use Project > Open From > GeoPackage. Keep the file's name.")
    emit({"path": path, "layers": counts}, "\n".join([f"Wrote {path}.", *lines]))
