"""What every benchmark shares: inputs, side-by-side timing and the table of ratios."""

import gzip
import os
import time
from pathlib import Path

import numpy as np


def data(name):
    """A file in the folder of real data."""
    if "KMEANS_PG_DATA" not in os.environ:
        raise SystemExit("Set KMEANS_PG_DATA to the folder of real data (see docs/benchmarks.md).")
    return Path(os.environ["KMEANS_PG_DATA"]) / name


def stations(state=None, year=2024):
    """(longitude, latitude) of the GHCND stations."""
    lines = gzip.decompress(data(f"ghcnd/ghcnd-stations-{year}.txt.gz").read_bytes()).splitlines()
    kept = [line for line in lines if state is None or line[38:40] == state.encode()]
    return np.array([(float(line[21:30]), float(line[12:20])) for line in kept])


def postal_places():
    """(longitude, latitude) of GeoNames' postal places."""
    import pandas as pd

    table = pd.read_csv(data("points/geonames-postal.csv.gz"), usecols=["longitude", "latitude"])
    return np.ascontiguousarray(table[["longitude", "latitude"]])


def uniform(n, width=2, seed=0):
    return np.random.default_rng(seed).random((n, width))


def clumped(n, width=2, seed=0, clumps=200):
    """Gaussian clumps of very unequal size and spread in the unit cube, like towns."""
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1.2, clumps)
    clump = rng.choice(clumps, n, p=shares / shares.sum())
    spreads = rng.lognormal(np.log(0.012), 0.6, clumps)
    return rng.random((clumps, width))[clump] + rng.normal(size=(n, width)) * spreads[clump, None]


def race(contestants, rounds=3):
    """Call each in turn, `rounds` times. Returns {name: (best seconds, last result)}."""
    best = dict.fromkeys(contestants, (float("inf"), None))
    for _ in range(rounds):
        for name, work in contestants.items():
            start = time.perf_counter()
            result = work()
            best[name] = min(best[name][0], time.perf_counter() - start), result
    return best


def row(*cells):
    """Print a row of a Markdown table."""
    text = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")
