"""Contiguous zones against pygeoda and scikit-learn's Ward: `python benchmarks/zones.py [PART]`.

The parts are scale, wcss and max_p. In the last two, all get the same neighbours and standardised
attributes, and times are CPU seconds.
A peer runs once, in a process that may use PATIENCE seconds and 6 GB.
If KMEANS_PG_PEERS names a folder, the peers' results are kept there for the next time.
"""

import gzip
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import geopandas
import numpy as np
import psycopg
import pygeoda
import shapely
from harness import data, header, row, stations
from scipy.sparse import csr_array
from sklearn.cluster import AgglomerativeClustering
from whole_runs import python

import kmeans_pg
from kmeans_pg.compute import zones
from kmeans_pg.compute.constraints import Constraints
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import FitOptions
from kmeans_pg.compute.neighbours import Neighbours, components
from tests.servers import new_database, running_server

PATIENCE = 60
FOLDER = Path(os.environ.get("KMEANS_PG_PEERS") or tempfile.mkdtemp())
FILES = {  # The file, the population and the attributes.
    "Chicago": "chicago-community-areas.zip Pop2014 PerCInc14 Pov200P Under18P Over65P VlntCrRt",
    "France": "guerry.zip Pop1831 Crm_prs Crm_prp Litercy Donatns Infants Suicids",
    "counties": "us-counties.zip PO90 HR90 RD90 PS90 UE90 DV90 MA90",
}
KS = {
    "Chicago": (5, 10, 20),
    "France": (5, 10, 20),
    "counties": (5, 50, 200),
    "generated 1,000": (5, 20),
    "Texas stations": (20,),
    "generated 100,000": (5, 50, 200),
    "stations 100,000": (5, 200),
}
MIN_WEIGHTS = {
    "Chicago": (250_000,),
    "France": (3236,),
    "counties": (1_000_000, 5_000_000, 20_000_000),
    "generated 1,000": (50,),
}


class Areas(NamedTuple):
    shapes: np.ndarray
    values: np.ndarray  # Standardised.
    people: np.ndarray
    pairs: np.ndarray

    def wcss(self, labels, weights=None):
        weights = np.ones(len(labels)) if weights is None else weights
        sums = [np.bincount(labels, weights * column) for column in self.values.T]
        means = np.transpose(sums / np.bincount(labels, weights))
        return float(weights @ np.square(self.values - means[labels]).sum(axis=1))

    def is_contiguous(self, labels):
        inside = self.pairs[np.equal(*labels[self.pairs.T])]
        return components(inside, len(labels)).max() == labels.max()


def cpu_seconds():
    """`time.process_time` counts in whole ticks once a process has a limit on CPU time."""
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2])


def voronoi(points):
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(points), ordered=True))
    return shapely.clip_by_rect(cells, *points.min(axis=0) - 0.01, *points.max(axis=0) + 0.01)


def generated(n):
    """Voronoi cells, with four attributes that are half smooth and half noise."""
    rng = np.random.default_rng(n)
    points = rng.random((n, 2))
    waves = [np.sin(points @ rng.normal(0, 9, (2, 20)) + rng.random(20) * 7) for _ in range(4)]
    values = np.column_stack([wave.sum(axis=1) / 10**0.5 for wave in waves])
    return voronoi(points), values + rng.normal(size=(n, 4)), rng.lognormal(0, 1, n)


def of_stations(state, n):
    """The stations' Voronoi cells, with the elevation and the distance from the equator."""
    lines = gzip.decompress(data("ghcnd/ghcnd-stations-2024.txt.gz").read_bytes()).splitlines()
    heights = np.array([float(line[31:37]) for line in lines if state in (None, line[38:40])])
    points = stations(state and state.decode())
    kept = np.unique(points, axis=0, return_index=True)[1]
    kept = np.random.default_rng(0).permutation(kept[heights[kept] > -999])[:n]
    values = np.column_stack([heights[kept], np.abs(points[kept, 1])])
    return voronoi(points[kept]), values, np.ones(len(kept))


@cache
def areas(name):
    if name in FILES:
        file, people, *columns = FILES[name].split()
        frame = geopandas.read_file(data(f"areas/{file}"))
        shapes, values, people = (np.array(frame[c]) for c in ("geometry", columns, people))
    elif name == "Texas stations":
        shapes, values, people = of_stations(b"TX", None)
    else:
        kind, n = name.split()[0], int(name.split()[1].replace(",", ""))
        shapes, values, people = generated(n) if kind == "generated" else of_stations(None, n)
    centres = shapely.get_coordinates(shapely.centroid(shapes))
    order = np.argsort(geopandas.GeoSeries(shapes).hilbert_distance().to_numpy(), kind="stable")
    pairs = Neighbours(centres[order], shapes[order], geodesic=False).pairs
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    return Areas(shapes[order], values[order].astype(float), people[order].astype(float), pairs)


def _peer(name, method, number, file):
    """In a process of its own. AZP is given REDCAP's result as its start, and also its time."""
    resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    own, n = areas(name), len(areas(name).values)
    matrix = csr_array((np.ones(len(own.pairs)), tuple(own.pairs.T)), (n, n))
    matrix, lines = matrix + matrix.T, [f"0 {n} areas id"]
    for i, others in enumerate(np.split(matrix.indices + 1, matrix.indptr[1:-1])):
        lines += [f"{i + 1} {len(others)}", " ".join(map(str, others))]
    (FOLDER / "areas.gal").write_text("\n".join(lines) + "\n")
    weights = pygeoda.read_gal(str(FOLDER / "areas.gal"), [str(i + 1) for i in range(n)])
    columns, people, options, before = own.values.T.tolist(), own.people.tolist(), {}, 0.0
    if method.startswith("AZP"):
        before, start = peer(name, "REDCAP", number)
        options = {"init_regions": (start + 1).tolist()}
    run = {
        "SKATER": lambda: pygeoda.skater(number, weights, columns, cpu_threads=1),
        "REDCAP": lambda: pygeoda.redcap(
            number, weights, columns, "fullorder-wardlinkage", cpu_threads=1
        ),
        "AZP greedy": lambda: pygeoda.azp_greedy(number, weights, columns, **options),
        "AZP annealing": lambda: pygeoda.azp_sa(number, weights, columns, **options),
        "max-p": lambda: pygeoda.maxp_greedy(weights, columns, people, number, cpu_threads=1),
        "Ward": lambda: {
            "Clusters": AgglomerativeClustering(number, connectivity=matrix).fit_predict(own.values)
        },
    }[method]
    began = cpu_seconds()
    labels = np.unique(run()["Clusters"], return_inverse=True)[1]
    file.write_text(json.dumps([before + cpu_seconds() - began, labels.tolist()]))


def peer(name, method, number):
    """The seconds and the labels, or None if it does not finish."""
    file = FOLDER / f"{name} {method} {number}.json"
    if not file.exists():
        areas(name)
        child = multiprocessing.get_context("fork").Process(
            target=_peer, args=(name, method, number, file)
        )
        child.start()
        child.join()
    if not file.exists():
        file.write_text("null")
    found = json.loads(file.read_text())
    return found and (found[0], np.array(found[1]))


def peers(name, k):
    """Those that finish, with k zones that are in one piece."""
    methods = ["Ward"]
    if len(areas(name).values) < 30_000:  # pygeoda keeps the distance between every two areas.
        methods += ["SKATER", "REDCAP"] + ["AZP greedy", "AZP annealing"] * bool(
            peer(name, "REDCAP", k)
        )
    found = {method: peer(name, method, k) for method in methods}
    return {
        method: one
        for method, one in found.items()
        if one and one[1].max() == k - 1 and areas(name).is_contiguous(one[1])
    }


def ours(name, k, min_weight=None):
    """The seconds, as the best of two, and the labels."""
    own, times = areas(name), []
    given = zones.Areas(np.arange(len(own.values), dtype=np.int32), own.pairs, own.values.shape[1])
    for _ in range(2):
        began = cpu_seconds()
        index = Index(own.values, own.people if min_weight else None)
        fit = zones.Zoning(index, FitOptions(), given, Constraints(min_weight=min_weight)).fit(k)
        times.append(cpu_seconds() - began)
    assert own.is_contiguous(fit.labels)
    return min(times), fit.labels


def wcss():
    header(
        *("Areas", "k", "Seconds", "Explained", "Best peer", "Its seconds", "It explains"),
        *("WCSS beside it", "Times as fast", "Peers that finished"),
    )
    for name, ks in KS.items():
        own = areas(name)
        for k in ks:
            found, (seconds, labels) = peers(name, k), ours(name, k)
            best = min(found, key=lambda one: (own.wcss(found[one][1]), found[one][0]))
            slow, theirs, mine = found[best][0], own.wcss(found[best][1]), own.wcss(labels)
            row(
                *(name, k, seconds, 1 - mine / own.values.size, best, slow),
                *(1 - theirs / own.values.size, f"{mine / theirs - 1:+.1%}", slow / seconds),
                ", ".join(found),
            )


def max_p():
    """The weight counts in our WCSS and not in pygeoda's, so both kinds are shown."""
    header(
        *("Areas", "Least weight", "Zones", "pygeoda's", "Seconds", "pygeoda's", "Times as fast"),
        *("At its number: WCSS", "Weighted WCSS"),
    )
    for name, minima in MIN_WEIGHTS.items():
        own = areas(name)
        for least in minima:
            seconds, labels = ours(name, None, least)
            assert np.bincount(labels, own.people).min() >= least
            if not (found := peer(name, "max-p", least)):
                row(name, f"{least:,}", labels.max() + 1, "none", seconds, *[""] * 4)
                continue
            slow, theirs = found
            same = (
                labels
                if labels.max() == theirs.max()
                else ours(name, int(theirs.max()) + 1, least)[1]
            )
            changes = [own.wcss(same, w) / own.wcss(theirs, w) - 1 for w in (None, own.people)]
            row(
                *(name, f"{least:,}", labels.max() + 1, theirs.max() + 1, seconds, slow),
                *(slow / seconds, *(f"{change:+.1%}" for change in changes)),
            )


def scale():
    """`run --algorithms contiguous -k 50` with four features, as a process."""
    header("Areas", "Seconds", "GB")
    with running_server() as server, new_database(server) as url:
        with kmeans_pg.connect(url) as db:
            db.init()
        for turn, n in enumerate((10_000, 10_000, 100_000)):  # The first may compile.
            shapes, values, _ = generated(n)
            with psycopg.connect(url) as connection:
                connection.execute(
                    f"""CREATE TABLE cells_{turn} AS
                        SELECT id, ST_GeomFromWKB(wkb, 4326) AS geom, a, b, c, d
                        FROM unnest(%b::bytea[], %b::float8[], %b::float8[], %b::float8[],
                                    %b::float8[]) WITH ORDINALITY AS given(wkb, a, b, c, d, id)""",
                    [shapely.to_wkb(shapes).tolist(), *values.T.tolist()],
                )
            run = "-m", "kmeans_pg", "--db", url, "run", f"a{turn}", "--from", f"cells_{turn}"
            took = python(*run, "--algorithms", "contiguous", "--features", "a,b,c,d", "-k", 50)
            if turn:
                row(f"{n:,}", *took)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scale", "wcss", "max_p"):
        {"wcss": wcss, "max_p": max_p, "scale": scale}[part]()
