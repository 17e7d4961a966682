"""What a job says has changed, and versions that wait to be accepted."""

import json

import psycopg
import pytest

import kmeans_pg
from kmeans_pg import KMeansPGError
from kmeans_pg.errors import OptionError
from kmeans_pg.workflows import worker
from tests.databases import Sql


@pytest.fixture
def night(db, sql, blobs):
    """Runs some SQL, and then the schedule of `a`. Returns the job."""
    db.run("a", source="blobs", k=3, eps="30km", min_points=5)
    db.schedule("a", "@yearly", hold_above="20%", keep=2)

    def run(change="SELECT"):
        sql(f"{change}; UPDATE kmeans_store.schedules SET next_run = now()")
        db.worker(once=True)
        return db.jobs()[-1]

    return run


def marks(db):
    return {v.number: "current" * v.is_current + "held" * v.held for v in db.versions()}


def test_the_summary_agrees_with_the_stored_versions(db, sql, night, caplog):
    db.schedule("a", "@yearly")
    sql("LISTEN kmeans_jobs")
    with caplog.at_level("INFO", "kmeans_pg"):
        job = night("""DELETE FROM blobs WHERE id BETWEEN 200 AND 299;
                       UPDATE blobs SET geom = ST_Translate(geom, 3, 3) WHERE id < 7;
                       INSERT INTO blobs SELECT id + 900, ST_Translate(geom, 9, 0) FROM blobs
                       WHERE id BETWEEN 100 AND 139""")
    changes = job["changes"]
    relabelled = set(
        sql.column("""
        SELECT source_id FROM unnest('{kmeans, dbscan}'::text[]) AS name,
                              kmeans.diff('a', 1, 2, name) WHERE change = 'changed'""")
    )
    assert (changes["added"], changes["removed"], changes["moved"]) == (40, 100, 7)
    assert changes["changed"] == len(relabelled) >= 7
    assert changes["share"] == (140 + len(relabelled | set("0123456"))) / 303
    for name, own in changes["clusters"].items():
        shifts = sql("SELECT * FROM kmeans.centroid_shifts('a', 1, 2, %s)", name)
        assert own["born"] == sum(shift.from_cluster is None for shift in shifts)
        assert own["gone"] == sum(shift.to_cluster is None for shift in shifts)
        assert own["max_drift"] == pytest.approx(max(s.shift or 0 for s in shifts), rel=1e-2)
    assert changes["clusters"]["dbscan"]["born"] == changes["clusters"]["dbscan"]["gone"] == 1
    assert "40 rows added, 100 removed, 7 moved" in job["summary"] and job["summary"] in caplog.text
    [heard] = sql.connection.notifies(timeout=60, stop_after=1)
    assert json.loads(heard.payload) == {"id": job["id"], "state": "done"}


def counts(job):
    return job["state"], job["changes"]["moved"], job["changes"]["edited"]


@pytest.mark.parametrize("space", ["geodesic", "planar"])
def test_rounding_is_no_move(db, night, space):
    db.run("a", space=space, eps=None)
    job = night("UPDATE blobs SET geom = ST_GeomFromEWKT(ST_AsEWKT(geom, 12))")
    assert counts(job) == ("done", 0, 0) and job["changes"]["share"] == 0
    assert "drift" not in job["summary"]
    job = night("UPDATE blobs SET geom = ST_Translate(geom, 0, 1e-6) WHERE id < 5")  # 11 cm
    assert counts(job) == ("done", 5, 0)


def test_edited_values_count_but_other_options_do_not(db, sql, night):
    db.submit("a", weight="height", label="side")
    db.worker(once=True)
    assert counts(db.jobs()[-1]) == ("done", 0, 0)
    job = night("""UPDATE blobs SET height = height * (1 + 1e-14);
                   UPDATE blobs SET side = NULL WHERE id < 9""")
    assert counts(job) == ("done", 0, 9) and "9 edited" in job["summary"]
    job = night("UPDATE blobs SET height = height * 1000, side = ''")
    assert counts(job) == ("held", 0, 303) and job["changes"]["share"] == 1


def test_a_shape_is_edited_by_a_new_outline_but_not_by_rounding(db, sql, night):
    sql("""ALTER TABLE blobs ALTER geom TYPE geometry;
           UPDATE blobs SET geom = ST_Expand(geom, 0.01) WHERE id >= 20""")
    db.run("a", algorithms="kmeans")
    job = night("""UPDATE blobs SET geom = ST_GeomFromEWKT(ST_AsEWKT(geom, 12));
                   UPDATE blobs SET geom = ST_Expand(geom, 0.01) WHERE id BETWEEN 18 AND 23""")
    assert counts(job) == ("done", 0, 6)


def test_an_overtaken_hold_does_not_come_back(db, sql, cli, night):
    assert night("DELETE FROM blobs WHERE id < 100")["state"] == "held"
    db.run("a")
    assert "held" not in cli("list").stdout
    db.rollback("a@1")
    assert marks(db) == {1: "current", 2: "", 3: ""}
    assert not sql.value("SELECT bool_or(held) FROM kmeans.versions")
    assert "is waiting" in cli("accept", "a", status=1).stderr
    db.resume("a")
    assert night()["version"] == 4 and db.accept("a").number == 4  # The same rows, held anew.


def test_a_shared_worker_counts_the_attempts_that_it_waited_for(db, night, monkeypatch):
    def let_another_work(_):
        monkeypatch.undo()
        assert db.worker(once=True) == {"failed": 1, "done": 1}

    db.submit("a")
    db.worker(once=True)  # This one ended before.
    db.submit("b", source="blobs", where="1 / (id - id) > 0")
    db.submit("a")
    monkeypatch.setattr(worker, "queue_due", let_another_work)
    assert worker.work(db.engine, True, None, shared=True) == {"failed": 1, "done": 1}
    assert worker.work(db.engine, True, None, shared=True) == {}


def test_a_changed_verdict_is_named(db, night):
    assert not night("DELETE FROM blobs WHERE id = 0")["changes"]["verdict_changed"]
    job = night("SELECT setseed(0); UPDATE blobs SET geom = ST_Point(random(), random(), 4326)")
    assert db.show("a").recommended and db.show("a@3").recommended is None
    assert job["changes"]["verdict_changed"] and "and now no result" in job["summary"]


def test_a_large_change_waits_for_the_owner(db, sql, cli, night):
    assert night("DELETE FROM blobs WHERE id < 10")["state"] == "done"
    before = sql("TABLE kmeans_layers.a_kmeans_points ORDER BY fid")
    job = night("UPDATE blobs SET geom = ST_Translate(geom, 20, 0)")  # No row changes cluster.
    assert (job["state"], job["version"]) == ("held", 3) and "accept a@3" in job["summary"]
    assert sql("TABLE kmeans_layers.a_kmeans_points ORDER BY fid") == before
    assert "a@3      held" in cli("list").stdout and "20%" in cli("schedule").stdout
    assert len(db.show("a@3").to_geodataframe()) == 293

    again = night()
    assert again["state"] == "unchanged" and "a@3 is held" in again["summary"]
    assert cli("accept", "a").stdout == "a@3 is current.\n"
    assert marks(db) == {1: "", 2: "", 3: "current"} and not db.schedules()[0]["paused"]
    assert sql.value("SELECT min(ST_X(geom)) FROM kmeans_layers.a_kmeans_points") > -90
    assert len(sql("TABLE kmeans_layers.a_assignments")) == 293
    assert "is waiting" in cli("accept", "a", status=1).stderr


def test_later_jobs_build_on_the_current_version_and_keep_the_history(db, sql, night):
    night("CREATE TABLE good AS TABLE blobs; DELETE FROM blobs WHERE id = 0")
    for bad in range(3):  # Each adds a few points to the pool that the current version uses.
        job = night(f"""DELETE FROM blobs WHERE id BETWEEN 1 AND 44 OR id >= 1000;
                        INSERT INTO blobs SELECT id + {1000 * (bad + 1)}, geom FROM good
                        WHERE id < 18""")
        assert (job["state"], job["changes"]["previous"]) == ("held", 2)
    assert marks(db) == {1: "", 2: "current", 4: "held", 5: "held"}

    job = night("TRUNCATE blobs; INSERT INTO blobs TABLE good")
    assert (job["state"], job["changes"]["added"]) == ("done", 1)
    assert marks(db) == {2: "", 5: "", 6: "current"}
    assert sql.column("SELECT id FROM kmeans_layers.a_assignments ORDER BY 1") == list(range(303))
    ids = "SELECT source_id::int FROM kmeans.assignments WHERE (version, algorithm) = (5, 'kmeans')"
    assert sorted(sql.column(ids)) == [*range(45, 303), *range(3000, 3018)]
    with pytest.raises(KMeansPGError, match="Version 5 of a is not waiting"):
        db.accept("a@5")
    assert not db.rollback("a@5").held


def test_the_owners_own_run_and_a_higher_limit_are_not_held(db, night):
    assert night("DELETE FROM blobs WHERE id < 100")["state"] == "held"
    db.schedule("a", "@yearly", hold_above=0.9)
    assert night()["state"] == "done"
    db.schedule("a", "@yearly", hold_above="0%")
    db.submit("a", where="id < 200")
    assert db.worker(once=True) == {"done": 1}
    with pytest.raises(OptionError, match="--hold-above takes a share"):
        db.schedule("a", "@yearly", hold_above=20)


def test_a_reader_neither_passes_nor_accepts_a_hold(db, sql, night, make_role):
    db.grant("a", (reader := make_role()).name, run=True)
    sql("DELETE FROM blobs WHERE id < 100")
    with Sql(reader.url) as theirs, kmeans_pg.connect(reader.url) as reading:
        reading.submit("a")
        assert db.worker(once=True) == {"held": 1}
        assert "100 removed" in reading.jobs()[0]["summary"]
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="Only its owner"):
            theirs("SELECT kmeans.accept('a')")
        db.revoke("a", reader.name)
        assert theirs("SELECT summary, changes FROM kmeans.jobs") == [(None, None)]
    assert sql.value("SELECT kmeans.accept('a')") == 2
