import pytest

from kmeans_pg.readers import kinds, points
from kmeans_pg.readers.files import file_at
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
        [(file, kind)] = kinds.recognise([save(folder, content)])
        [rows] = kind.read(file)
        return kind.table, plain(rows)

    return read


@pytest.fixture(scope="session")
def read_points(tmp_path_factory):
    """The columns that `load --into` makes of this content."""
    folder = tmp_path_factory.mktemp("points")
    return lambda content, **options: plain(points.read(file_at(save(folder, content)), **options))
