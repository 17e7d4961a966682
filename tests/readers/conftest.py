import struct

import pytest

from kmeans_pg.readers import formats, ghcnd_kinds
from kmeans_pg.readers.raw_table import Options
from tests.station_lists import save


def plain(rows):
    """Rows as lists, with None for NULL and `geom` as (x, y)."""

    def cell(value):
        value = value.decode() if isinstance(value, bytes) else value
        return None if value == "" or value != value else value

    found = {name: list(map(cell, values.tolist())) for name, values in rows.columns.items()}
    if rows.locations is not None:
        found["geom"] = [tuple(map(cell, place)) for place in rows.locations.tolist()]
    return found


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """What `load` makes of this content: (table, columns)."""
    folder = tmp_path_factory.mktemp("ghcnd")

    def read(content):
        [(file, kind)] = ghcnd_kinds.recognise([save(folder, content)])
        [rows] = kind.read(file)
        return kind.table, plain(rows)

    return read


@pytest.fixture(scope="session")
def read_points(tmp_path_factory):
    """The columns that `load --into` makes of this content."""
    folder = tmp_path_factory.mktemp("points")

    def cell(value):
        return value.decode() if isinstance(value, bytes) else None if value != value else value

    def place(wkb):
        return struct.unpack_from("<2d", wkb, 5) if wkb else (None, None)

    def read_points(content, **options):
        found = {}
        for batch in formats.read(save(folder, content), Options(**options)).batches():
            for name, values in batch.items():
                found.setdefault(name, []).extend(
                    map(place if name == "geom" else cell, values.tolist())
                )
        return found

    return read_points
