import pytest

from kmeans_pg.errors import DatabaseError, DataError, NotFoundError, OptionError


@pytest.fixture
def five(db, blobs):
    """Five versions, of which 1 and 2, and 4 and 5, share their rows."""
    for k, size in enumerate([100, 100, 150, 200, 200], start=2):
        db.run("a", source="blobs", k=k, where=f"id < {size}")


def test_prune_spares_the_newest_the_pinned_and_the_current(db, sql, five):
    db.pin("a@2")
    db.rollback("a@4")
    assert db.prune("a", keep=1) == [1, 3]
    counts = """SELECT version, count(cluster_id) FROM kmeans.assignments
                WHERE algorithm = 'kmeans' GROUP BY 1"""
    assert dict(sql(counts)) == {2: 100, 4: 200, 5: 200}
    assert sql.value("SELECT count(*) FROM kmeans_store.points") == 300
    assert sql.column("SELECT DISTINCT version FROM kmeans_store.labels ORDER BY 1") == [2, 4, 5]
    with pytest.raises(OptionError, match="--keep"):
        db.prune("a", keep=0)


def test_rollback_restores_the_spec_and_pauses_the_schedule(db, five):
    db.schedule("a", "0 3 * * *")
    assert db.rollback("a@3").is_current
    assert db.schedules("a")[0]["paused"]
    again = db.run("a")
    assert (again.number, again.previous, again.spec["k"], again.n_points) == (6, 3, 4, 150)


def test_drop_refuses_a_pinned_version_and_then_leaves_nothing(db, sql, five):
    version = db.pin("a@1")
    with pytest.raises(DataError, match="a@1 is pinned"):
        db.drop("a")
    db.pin(version, remove=True)
    db.schedule("a", "@daily")
    db.submit("a")
    assert db.drop("a") == 5
    tables = sql.column("SELECT tablename FROM pg_tables WHERE schemaname = 'kmeans_store'")
    assert {t for t in tables if sql(f"TABLE kmeans_store.{t}")} == {
        "alembic_version",
        "layer_kinds",
        "options",
    }
    assert not sql(r"SELECT relname FROM pg_class WHERE relname LIKE 'a\_%'")
    with pytest.raises(NotFoundError):
        _ = version.metrics


def test_an_open_cursor_holds_up_neither_a_run_nor_a_prune(db, sql, five):
    sql("BEGIN; DECLARE half CURSOR FOR TABLE kmeans.current_assignments; FETCH 1 FROM half")
    db.run("a", where="id < 50")
    db.run("b", source="blobs", k=2)
    db.prune("a", keep=1)
    with pytest.raises(DatabaseError, match="open QGIS layer"):
        db.drop("a")
    assert len(sql("FETCH ALL FROM half")) == 399
