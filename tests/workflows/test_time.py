"""--time and --within."""

from datetime import datetime, timedelta

import pytest
from psycopg.errors import InvalidParameterValue

from kmeans_pg.errors import DataError, OptionError
from tests.headless import ask_qgis, needs_qgis

OPTIONS = {"source": "events", "time": "day", "within": "7d", "eps": "1km", "min_points": 2, "k": 1}
# One street: a week apart over the spring's change of clocks, then in autumn. One row has no time.
DAYS = ["03-03", "03-10", "03-17", "10-27", "11-03", "11-10", "11-18", None]


@pytest.fixture
def events(sql):
    sql.points("events", [(-87.6, 41.8 + i / 1000) for i in range(8)], written=DAYS)
    sql("ALTER TABLE events ADD day date; UPDATE events SET day = ('2024-' || written)::date")
    sql(f"ALTER DATABASE {sql.value('SELECT current_database()')} SET TimeZone = 'America/Chicago'")


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_rows_are_neighbours_only_within_the_span_whatever_the_clocks_do(events, db, sql, kind):
    sql(f"ALTER TABLE events ALTER day TYPE {kind}")
    version = db.run("a", **OPTIONS, stability=2)
    spring, _, _, autumn, *_ = found = sql.labels("a", "dbscan")
    assert found == [spring] * 3 + [autumn] * 3 + [None] and spring != autumn
    assert sql("SELECT source_id, reason FROM kmeans.skipped") == [("7", "day is missing")]
    periods = "SELECT first_time, last_time FROM kmeans.clusters WHERE algorithm = 'dbscan'"
    assert sorted(sql(periods)) == [
        (datetime(2024, 3, 3), datetime(2024, 3, 17)),
        (datetime(2024, 10, 27), datetime(2024, 11, 10)),
    ]
    assert "k-means does not use --time" in " ".join(version.notes)
    assert "timeline" in version.report().figures and version.report().html
    assert db.run("a", within=timedelta(7, -1)).metrics["dbscan"]["n_clusters"] == 0


def test_times_with_a_zone_are_instants_and_are_stored_in_utc(events, db, sql):
    sql("SET TimeZone = 'America/Chicago'; ALTER TABLE events ALTER day TYPE timestamptz")
    version = db.run("a", **OPTIONS | {"within": "168h"})
    # From midnight to midnight, the week after 3 November has 169 hours.
    assert [label is None for label in sql.labels("a", "dbscan")] == [False] * 5 + [True] * 2
    assert sql.value("SELECT min(time) FROM kmeans.assignments") == datetime(2024, 3, 3, 6)
    assert version.to_geodataframe().time.min() == datetime(2024, 3, 3, 6)


@pytest.mark.parametrize("kind", ["date", "timestamptz"])
def test_predict_takes_a_time(events, db, sql, kind):
    sql(f"ALTER TABLE events ALTER day TYPE {kind}")
    db.run("a", **OPTIONS)
    stored = sql.labels("a", "dbscan")
    sql("""INSERT INTO events (id, geom, day)
           SELECT 8 + n, geom, day + n * interval '1 day' + interval '7 days'
           FROM events, generate_series(0, 1) AS n WHERE id = 2""")
    expected = dict(zip(map(str, range(10)), [*stored, None, stored[2], None], strict=True))
    assert db.predict("a:dbscan", "events") == expected
    sql("SET TimeZone = 'Asia/Tokyo'")
    query = "SELECT id::text, kmeans.predict('a', geom, NULL, 'dbscan', to_jsonb(e)) FROM events e"
    assert dict(sql(query)) == expected
    assert set(db.predict("a", "events").values()) == {0}
    with pytest.raises(InvalidParameterValue, match='by the time in "day"'):
        sql("SELECT kmeans.predict('a', geom, NULL, 'dbscan') FROM events")


def test_eps_is_chosen_among_the_rows_within_the_span(events, db):
    version = db.run("a", **OPTIONS | {"eps": None})
    assert 100 < version.metrics["dbscan"]["eps"] < 120
    assert db.run("a", eps="200m..1km").spec["eps"] == "200m"


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"within": None}, OptionError, "--time needs --within"),
        ({"time": None}, OptionError, "--within needs --time"),
        ({"within": "14"}, OptionError, "such as 14d"),
        ({"within": "3m"}, OptionError, "s, min, h, d, w"),
        ({"time": "written"}, DataError, '"written" .* holds text, not times'),
        ({"where": "day IS NULL"}, DataError, "day is missing: 1"),
    ],
)
def test_a_bad_time_or_span_is_named(events, db, change, error, words):
    with pytest.raises(error, match=words):
        db.run("a", **OPTIONS | change)


@needs_qgis
def test_the_temporal_controller_plays_points_and_outlines(events, db, tmp_path):
    db.run("a", **OPTIONS)
    db.qgis("a:dbscan", path := tmp_path / "a.qgz")
    points, outlines = ask_qgis(
        ("animation", path, "Points", "source_id"), ("animation", path, "Outlines", "size")
    )
    assert (points[0], points[len(points) // 2], points[-1]) == (["0"], [], ["6"])
    assert {id_ for frame in points for id_ in frame} == set("0123456")
    assert (outlines[0], outlines[len(points) // 2], outlines[-6]) == ([3], [], [3])


def test_rare_events_do_not_stretch_eps_across_the_map(db, sql, blobs):
    sql("ALTER TABLE blobs ADD day date; UPDATE blobs SET day = date '2020-01-01' + id * 7 % 303")
    version = db.run("a", source="blobs", algorithms="dbscan", time="day", within="3d")
    assert version.metrics["dbscan"]["eps"] < 400_000  # The towns are over 400 km apart.
    assert "locations alone" in " ".join(version.notes)
