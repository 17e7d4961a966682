"""The command line: parse, call one workflow, print.

Modules here import workflows inside their commands, so that `--help` is instant.
"""

import gc
import os
import sys

import click

from kmeans_pg import __version__, lazy
from kmeans_pg.cli import cluster, db, load, outputs, regions, scheduling, setup, version_admin
from kmeans_pg.cli.common import Sections, remember_database

SECTIONS: dict[str, list[click.Command]] = {
    "Set up": [setup.demo, setup.init, load.load, db.db, setup.doctor],
    "Cluster": [
        cluster.run,
        cluster.list_,
        cluster.show,
        version_admin.name_cluster,
        cluster.compare,
        cluster.diff,
        cluster.predict,
        regions.regions,
    ],
    "Write out": [outputs.report, outputs.qgis, outputs.qgis_plugin, outputs.export],
    "Run unattended": [scheduling.schedule, scheduling.worker, scheduling.jobs, scheduling.accept],
    "Keep and share": [
        version_admin.pin,
        version_admin.rollback,
        version_admin.prune,
        version_admin.drop,
        version_admin.grant,
        version_admin.revoke,
        version_admin.adopt,
    ],
}


@click.group(
    cls=Sections, sections=SECTIONS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--db", metavar="URL", hidden=True, expose_value=False, callback=remember_database)
@click.version_option(__version__, prog_name="kmeans-pg")
def cli() -> None:
    """Versioned k-means and DBSCAN for PostGIS.

    Commands use the database in --db or KMEANS_PG_DB, or else an embedded one.
    Try `kmeans-pg demo` first.
    """


def main() -> None:
    """The `kmeans-pg` program. It changes settings of the process, which the library must not."""
    # Imports make most of a short run's objects, and collecting among them frees nothing.
    gc.set_threshold(2_000_000, 20, 20)
    # Nothing here multiplies large matrices, and BLAS's idle threads spin on the cores we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # While one thread imports, another that receives rows would wait 5 ms for each packet.
    sys.setswitchinterval(0.0005)
    lazy.owns_process = True
    try:
        cli(sys.argv[1:], prog_name="kmeans-pg")
    finally:
        gc.freeze()
