"""An invented, Texas-like station list in NOAA's format, for a demo that needs no download."""

from pathlib import Path

import numpy as np

from kmeans_pg.readers.noaa import NO_ELEVATION
from kmeans_pg.records import Floats, Texts

ID_PREFIX = "XXSYN"  # XX is no country's code.

_OUTLINE = """POLYGON((
    -106.6 32, -103.05 32, -103.05 36.5, -100 36.5, -100 34.55, -99.2 34.25, -97.9 33.9,
    -96.6 33.8, -95.2 33.9, -94.05 33.55, -94.05 32, -93.55 31.15, -93.85 29.7, -94.75 29.35,
    -95.4 28.9, -96.5 28.35, -97.2 27.7, -97.4 26.9, -97.2 25.95, -98.3 26.1, -99.1 26.45,
    -99.5 27.5, -100.3 28.3, -100.7 29.1, -101.4 29.75, -102.35 29.85, -102.8 29.5, -103.2 29,
    -104.4 29.55, -104.9 30.6, -106.5 31.75, -106.6 32))"""
_CITIES = {  # Longitude, latitude, share of the urban stations, and spread in degrees.
    "DALLAS": (-97.0, 32.85, 20, 0.33),
    "HOUSTON": (-95.4, 29.8, 17, 0.28),
    "AUSTIN": (-97.8, 30.35, 16, 0.2),
    "SAN ANTONIO": (-98.5, 29.55, 14, 0.22),
    "MCALLEN": (-97.9, 26.25, 6, 0.25),
    "CORPUS CHRISTI": (-97.45, 27.8, 4, 0.14),
    "WACO": (-97.2, 31.5, 4, 0.16),
    "TYLER": (-95.2, 32.4, 4, 0.22),
    "EL PASO": (-106.4, 31.85, 3, 0.09),
    "LUBBOCK": (-101.9, 33.55, 3, 0.11),
    "AMARILLO": (-101.85, 35.2, 3, 0.11),
    "MIDLAND": (-102.2, 31.95, 2, 0.13),
    "ABILENE": (-99.75, 32.45, 2, 0.1),
    "LAREDO": (-99.45, 27.55, 2, 0.07),
}


def write_synthetic_stations(path: Path, n: int = 6000, seed: int = 0) -> Path:
    """Write n stations: dense in the cities, thin in the west, and higher to the north-west."""
    rng = np.random.default_rng(seed)
    places, names = _places(n, rng)
    inland = np.maximum(0, -95 - places[:, 0] + 0.7 * (places[:, 1] - 29)) / 11
    elevations = 5 + 1150 * inland**1.5 * rng.lognormal(0, 0.1, n)
    elevations[rng.random(n) < 0.02] = NO_ELEVATION
    lines = (
        f"{ID_PREFIX}{number:06} {latitude:8.4f} {longitude:9.4f} {elevation:6.1f} TX "
        + f"SYNTHETIC {name} {number}".ljust(44)
        for number, ((longitude, latitude), elevation, name) in enumerate(
            zip(places, elevations, names, strict=True), 1
        )
    )
    path.write_text("\n".join(lines) + "\n", "ascii")
    return path


def is_among(ids: Texts) -> bool:
    """Whether any of these stations is synthetic."""
    return bool(np.strings.startswith(ids, ID_PREFIX.encode()).any())


def _places(n: int, rng: "np.random.Generator") -> tuple[Floats, list[str]]:
    import shapely

    draws = 4 * n + 100  # About half fall outside the state, or are thinned out.
    cities = np.array(list(_CITIES.values()))
    city = rng.choice(len(cities), draws, p=cities[:, 2] / cities[:, 2].sum())
    urban = cities[city, :2] + rng.normal(size=(draws, 2)) * cities[city, 3:]
    state = shapely.from_wkt(_OUTLINE)
    rural = rng.uniform(state.bounds[:2], state.bounds[2:], (draws, 2))
    is_urban = rng.random(draws) < 0.22
    places = np.where(is_urban[:, None], urban, rural)
    is_settled = is_urban | (rng.random(draws) < np.interp(places[:, 0], [-104, -98], [0.2, 1]))
    kept = np.flatnonzero(is_settled & shapely.contains_xy(state, *places.T))[:n]
    names = np.where(is_urban, np.array(list(_CITIES))[city], "RURAL")
    return places[kept], names[kept].tolist()
