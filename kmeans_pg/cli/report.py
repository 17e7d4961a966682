"""The command that writes a report."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kmeans_pg.cli.common import emit, uses_database

if TYPE_CHECKING:
    from kmeans_pg.workflows.database import Database


@click.command()
@click.argument("ref")
@click.option("-o", "--output", type=click.Path(), help="The page.  [default: NAME.html]")
@click.option(
    "--figures", metavar="DIR", type=click.Path(), help="Also save each figure in this folder."
)
@click.option(
    "--format", "format_", type=click.Choice(["png", "svg"]), help="Of --figures.  [default: png]"
)
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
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
