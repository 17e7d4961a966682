"""A layer through the QGIS plugin, beside QGIS's own "K-means clustering"."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
from harness import header, row, stations
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.compute.coordinates.globe import to_xyz
from kmeans_pg.outputs.qgis import sources
from kmeans_pg.workflows.qgis import write_plugin
from tests.plugin.session import Qgis, working
from tests.servers import new_database, running_server

LAYERS = {"Texas": ("TX", 10), "World": (None, 50)}


def wcss(places, labels):
    points, labels = to_xyz(places), np.ravel(labels)
    return sum(
        points[labels == id_].var(axis=0).sum() * (labels == id_).sum() for id_ in set(labels)
    )


def compare(qgis, name, places, k, source, provider):
    """The best of three runs each. Both write a layer of the features with their clusters."""
    theirs, ours = [], []
    for attempt in range(3):
        given = {"INPUT": qgis.open_layer(source, provider, name), "OUTPUT": ""}
        theirs.append(qgis.run("native:kmeansclustering", given | {"CLUSTERS": k}))
        options = {
            "K": k,
            "DBSCAN": False,
            "ANALYSIS": f"{name}_{provider}_{attempt}".lower(),
        }
        ours.append(qgis.run("kmeans_pg:cluster", given | options))
        assert ours[-1]["ok"], ours[-1]["error"]
    tightness = []
    for runs, field in ((ours, "kmeans"), (theirs, "CLUSTER_ID")):
        ids, labels = np.transpose(qgis.features(runs[-1]["outputs"]["OUTPUT"], "n", field))
        tightness.append(wcss(places[ids], labels))
    a, b = (min(run["seconds"] for run in runs) for runs in (ours, theirs))
    freeze = max(run["longest_freeze"] for run in ours)
    row(f"{name}, {len(places):,}", provider, k, a, b, a / b, tightness[0] / tightness[1], freeze)


if __name__ == "__main__":
    with (
        TemporaryDirectory() as folder,
        running_server() as server,
        new_database(server) as url,
        kmeans_pg.connect(url) as db,
        Qgis(folder) as qgis,
    ):
        db.init()
        write_plugin(lambda: db.engine, archive := Path(folder, "plugin.zip"), overwrite=False)
        qgis.install(archive)
        times = "Plugin (s)", "QGIS (s)", "Times as long"
        header("Layer", "Provider", "k", *times, "WCSS ratio", "Longest freeze (s)")
        with working(url):
            for name in sys.argv[1:] or LAYERS:
                state, k = LAYERS[name]
                places = stations(state)
                points = gpd.points_from_xy(*places.T, crs=4326)
                frame = gpd.GeoDataFrame({"n": range(len(places))}, geometry=points)
                frame.to_file(file := Path(folder, f"{name}.gpkg"), VERSION="1.3")
                db.load(frame, into=name, id="n")
                connection = sources.connection(conninfo_to_dict(url))
                table = f"""{connection} key='n' table="public"."{name.lower()}" (geom)"""
                compare(qgis, name, places, k, file, "ogr")
                compare(qgis, name, places, k, table, "postgres")
