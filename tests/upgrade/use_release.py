"""Run by a release's own Python: use all that its docs offer, and record what it answers.

Arguments: the URLs of the administrator and of an analyst, the analyst's and a reader's role, and
a folder that holds daily records. Only released names may be used here.
"""

import gc
import json
import sys
from pathlib import Path

import kmeans_pg

gc.set_threshold(200_000, 20, 20)
admin_url, analyst_url, analyst, reader, folder = sys.argv[1:]
folder = Path(folder)

ANALYSES = {
    "plain": {"algorithms": "kmeans,dbscan,hdbscan,column:side"},
    "flat": {"source": "projected", "space": "planar", "k": 4, "eps": "20km", "init": "random"},
    "attributes": {"features": "height", "weight": "sales", "location_share": 0.7, "k": "2..5"},
    "grouped": {"by": "side"},
    "limited": {"k": 5, "max_size": 80, "max_radius": "400km", "algorithms": "kmeans"},
    "stable": {"k": 3, "stability": 3, "id": "side,opened", "where": "opened > '2020-01-02'"},
    # The release saved an option that none of the algorithms used.
    "unused": {"algorithms": "kmeans", "k": 3, "eps": "10km"},
}

with kmeans_pg.connect(admin_url) as admin, kmeans_pg.connect(analyst_url) as db:

    def sql(statement):
        with admin.engine.begin() as connection:
            connection.exec_driver_sql(statement)

    admin.init(analyst)
    admin.load(folder / "daily")
    admin.load(folder / "shops.csv", into="shops")
    admin.run("towns", k=2, eps="20km", min_points=4)
    admin.regions("towns")
    admin.run("shops", source="shops", k=2)

    for name, options in ANALYSES.items():
        db.run(name, **{"source": "places"} | options)
    sql("DELETE FROM places WHERE id < 5")
    sql("UPDATE places SET geom = ST_Point(-97, 33, 4326) WHERE id = 7")
    sql("UPDATE places SET geom = NULL WHERE id = 8")
    for name in ANALYSES:
        db.run(name)
    db.run("plain", k=6)
    db.pin("plain@1")
    db.rollback("plain@2")
    db.run("flat")
    db.prune("flat", keep=2)

    db.grant("plain", reader, run=True)
    db.schedule("grouped", "0 3 * * *", timezone="America/Chicago", keep=9)
    db.submit("limited")
    db.worker(once=True)
    db.cancel(db.submit("limited", k=6))
    db.submit("stable", k=4)

    admin.qgis("plain", folder / "current.qgz")
    admin.qgis("plain@1", folder / "first.qgz")
    answers = {}
    for version in admin.versions():
        for algorithm in {"kmeans", "dbscan"}.intersection(version.spec["algorithms"]):
            source = version.spec["source"]
            answers[f"{version}:{algorithm}"] = admin.predict(f"{version}:{algorithm}", source)
    (folder / "predictions.json").write_text(json.dumps(answers))
