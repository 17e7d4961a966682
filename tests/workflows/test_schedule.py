from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from kmeans_pg.errors import NotFoundError, OptionError
from kmeans_pg.store.schedules import KEPT_JOBS
from kmeans_pg.workflows.schedule import next_tick

CHICAGO = ZoneInfo("America/Chicago")


def make_due(sql, missed="0"):
    sql("UPDATE kmeans_store.schedules SET next_run = now() - %s::interval", missed)


@pytest.mark.parametrize("late", [0, 5, 35, 65])
@pytest.mark.parametrize(("cron", "month", "day"), [("30 2 * * *", 3, 12), ("30 1 * * *", 11, 5)])
def test_a_clock_change_neither_skips_nor_doubles_a_day(cron, month, day, late):
    now, days = datetime(2027, month, day, tzinfo=CHICAGO).astimezone(UTC), []
    for _ in range(5):
        tick = next_tick(cron, "America/Chicago", now)
        days.append(tick.astimezone(CHICAGO).day)
        now = tick + timedelta(minutes=late)
    assert days == list(range(day, day + 5))


@pytest.mark.parametrize("start", [datetime(2027, 3, 14, 5), datetime(2027, 11, 7, 4)])
def test_an_hourly_schedule_runs_every_real_hour(start):
    ticks = [start.replace(tzinfo=UTC)]
    for _ in range(6):
        ticks.append(next_tick("0 * * * *", "America/Chicago", ticks[-1]))
    assert {b - a for a, b in pairwise(ticks)} == {timedelta(hours=1)}


@pytest.mark.parametrize(
    ("cron", "zone", "words"),
    [
        ("0 3 * *", "UTC", "five fields"),
        ("0 25 * * *", "UTC", "not a schedule: bad hour"),
        ("0 0 31 2 *", "UTC", "not a schedule: bad day-of-month"),
        ("0 0 */20 2 1#5", "UTC", r"never comes due\."),
        ("0 3 * * *", "Chicago", '"America/Chicago"'),
        ("0 3 * * *", "../x", "no time zone"),
    ],
)
def test_a_bad_schedule_is_named(cron, zone, words):
    with pytest.raises(OptionError, match=words):
        next_tick(cron, zone, datetime.now(UTC))


def test_missed_ticks_merge_and_unchanged_rows_make_no_version(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    db.schedule("a", "0 3 1 1 *", timezone="America/Chicago")
    assert db.worker(once=True) == {}
    make_due(sql, "5 years")
    assert db.worker(once=True) == {"unchanged": 1}
    sql("DELETE FROM blobs WHERE id = 0")
    make_due(sql, "5 years")
    assert db.worker(once=True) == {"done": 1}
    assert [version.n_points for version in db.versions()] == [303, 302]
    assert f"{db.schedules()[0]['next_run'].astimezone(CHICAGO):%m-%d %H:%M}" == "01-01 03:00"


def test_only_a_schedule_with_keep_deletes(db, sql, blobs, caplog):
    db.pin(db.run("a", source="blobs", k=3))
    with caplog.at_level("INFO", "kmeans_pg"):
        db.schedule("a", "@yearly")
    assert "All are kept" in caplog.text
    for id_, keep in enumerate([None, None, 2]):
        db.schedule("a", "@yearly", keep=keep)
        sql("DELETE FROM blobs WHERE id = %s", id_)
        make_due(sql)
        db.worker(once=True)
        assert [version.number for version in db.versions()] == [[1, 2], [1, 2, 3], [1, 3, 4]][id_]


def test_a_schedule_forgets_its_oldest_jobs_and_no_others(db, sql, blobs):
    submitted = db.submit("a", source="blobs", k=3)
    db.worker(once=True)
    db.schedule("a", "@yearly")
    sql("""INSERT INTO kmeans_store.jobs (analysis, run_as, scheduled, state, finished_at)
           SELECT name, current_user, true, 'unchanged', now()
           FROM unnest('{a, b}'::text[]) AS name, generate_series(1, 600) ORDER BY name""")
    ids = "SELECT id FROM kmeans.jobs WHERE analysis = %s ORDER BY id"
    before = sql.column(ids, "a")
    make_due(sql)
    assert db.worker(once=True) == {"unchanged": 1}
    assert sql.column(ids, "a")[:-1] == [submitted, *before[1 - KEPT_JOBS :]]
    assert len(sql.column(ids, "b")) == 600


def test_a_schedule_can_be_paused_resumed_and_removed(db, sql, blobs):
    db.run("a", source="blobs", k=3)
    db.schedule("a", "@yearly")
    assert db.pause("a")["next_run"] is None
    make_due(sql)
    assert db.worker(once=True) == {}
    assert db.resume("a")["next_run"] > datetime.now(UTC)
    db.unschedule("a")
    assert db.schedules() == []
    with pytest.raises(NotFoundError, match="no schedule"):
        db.pause("a")
