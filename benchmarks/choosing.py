"""How often `--choose auto` finds the true k, and how often it finds one where there is none."""

import time

import numpy as np

from benchmarks.harness import data, header, postal_places, row, stations
from kmeans_pg.compute.coordinates import globe
from kmeans_pg.compute.index import Index
from kmeans_pg.compute.kmeans import Dataset
from kmeans_pg.compute.selection import GainCurve

PUBLISHED = {"s1": 15, "s4": 15, "a3": 50, "unbalance": 8, "birch1": 100}
LABELLED = {"sipu_r15": 15, "fcps_engytime": 2, "wut_x2": 3, "wut_z3": 4}
KS = 2, 3, 4, 5, 7, 10, 15, 25, 40, 70, 120, 200


def blobs(k, seed, apart=3.0, sizes=1.0, spreads=1.0, width=2):
    """Gaussian clusters, whose sizes and spreads differ by up to these factors.

    Two centres are at least `apart` times the sum of their standard deviations from each other.
    """
    rng = np.random.default_rng([seed, k])
    counts = (rng.choice([30, 100, 400]) * sizes ** rng.random(k)).astype(int)
    deviations = spreads ** rng.random(k)
    side, centres = 2.6 * apart * deviations.mean() * k ** (1 / width), np.empty((0, width))
    while (m := len(centres)) < k:
        new, side = rng.random(width) * side, side * 1.00002
        if (np.linalg.norm(centres - new, axis=1) > apart * (deviations[:m] + deviations[m])).all():
            centres = np.vstack([centres, new])
    own = np.arange(k).repeat(counts)
    return centres[own] + rng.normal(size=(len(own), width)) * deviations[own, None]


def published():
    for name, k in PUBLISHED.items():
        yield np.loadtxt(data(f"points/{name}.txt.gz")), k
    for name, k in LABELLED.items():
        yield np.loadtxt(data(f"labelled/{name}.csv.gz"), delimiter=",", skiprows=1)[:, :2], k


def generated(seeds=range(3), **how):
    return ((blobs(k, seed, **how), k) for k in KS for seed in seeds)


def noise(draw, shapes, seeds=range(3)):
    for n in (100, 300, 1000, 10_000, 100_000):
        for sides in shapes:
            for seed in seeds:
                rng = np.random.default_rng([seed, n, *sides])
                yield getattr(rng, draw)(size=(n, len(sides))) * sides, None


def maps():
    world = stations()
    lon, lat = world.T
    contiguous = world[(lon > -125) & (lon < -66) & (lat > 24) & (lat < 49)]
    for places in (stations("TX"), stations("CA"), contiguous, world, postal_places()):
        yield globe.to_xyz(places), None


def families():
    boxes = [(1, 1), (3, 2), (2, 1), (8, 3), (4, 1), (10, 1), (100, 1)]
    wider = [(1,), (1, 1, 1), (3, 2, 1), (1,) * 10, (3,) + (1,) * 9]
    return {
        "Published round clusters": published(),
        "Equal clusters": generated(),
        "Sizes differ 5 times": generated(sizes=5),
        "Sizes differ 4 times, spreads 2 times": generated(sizes=4, spreads=2),
        "Sizes differ 10 times, spreads 3 times": generated(sizes=10, spreads=3),
        "Overlapping": generated(apart=1.75, sizes=2, spreads=1.5),
        "8 dimensions": generated(sizes=4, spreads=2, width=8),
        "Uniform in a box": noise("random", boxes),
        "One Gaussian": noise("normal", boxes[::2]),
        "Uniform, 1 to 10 dimensions": noise("random", wider),
        "One Gaussian, 1 to 10 dimensions": noise("normal", wider),
        "Maps": maps(),
    }


def main():
    header("Sets", "Right", "Of", "Mean CPU seconds", "Wrong (true k, found)")
    for name, sets in families().items():
        answers, began = [], time.process_time()
        for points, k in sets:
            found = GainCurve(Dataset.of(Index(points), surface=name == "Maps"), seed=0).natural()
            answers.append((k, found[0].k if found else None))
        wrong = [pair for pair in answers if pair[0] != pair[1]]
        seconds = (time.process_time() - began) / len(answers)
        row(name, len(answers) - len(wrong), len(answers), seconds, " ".join(map(str, wrong)))


if __name__ == "__main__":
    main()
