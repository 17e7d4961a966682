"""What users stored with a release opens whole today. The release's own code makes the database."""

import json
import os
import site
import subprocess
import sysconfig
import uuid
import venv
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import pytest
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.errors import DatabaseError
from kmeans_pg.store import schema
from tests.daily_records import stormy_years
from tests.databases import Sql, postgres_program
from tests.headless import ask_qgis, needs_qgis
from tests.processes import finish, posix_only, until
from tests.servers import new_database, url_with

pytestmark = posix_only  # The first release is installed with its symbolic links.

RELEASES = {"0001": "5711d9e"}  # By schema.
ROOT = Path(__file__).parents[2]

USERS_VIEWS = """
    CREATE SCHEMA mine;
    CREATE VIEW mine.joined AS
        SELECT p.name, a.* FROM places AS p
        JOIN kmeans.current_assignments AS a ON a.source_id = p.id::text WHERE analysis = 'plain';
    CREATE VIEW mine.predicted AS
        SELECT id, kmeans.predict('plain', geom) AS kmeans,
               kmeans.predict('plain', geom::geography, 1, 'dbscan') AS dbscan FROM places;
    CREATE VIEW mine.diff AS SELECT * FROM kmeans.diff('plain', 1, 2);
    CREATE VIEW mine.compared AS SELECT * FROM kmeans.compare('plain', 1, 3);
    CREATE VIEW mine.crossed AS SELECT * FROM kmeans.cross_table('grouped', 1, 2, 'dbscan');
    CREATE VIEW mine.shifts AS SELECT * FROM kmeans.centroid_shifts('plain', 1, 2);
    CREATE MATERIALIZED VIEW mine.kept AS TABLE kmeans_layers.plain_kmeans_points"""
RELATIONS = """
    SELECT c.oid::regclass::text,
           array_agg(ARRAY[quote_ident(attname), format_type(atttypid, atttypmod)] ORDER BY attnum)
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace::regnamespace::text = ANY (%s) AND relkind IN ('r', 'v', 'm')
      AND has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    GROUP BY 1"""
PUBLIC = ["kmeans", "kmeans_layers", "ghcnd"]


class Released(NamedTuple):
    """A database as a release left it."""

    url: str
    folder: Path
    analyst: str
    reader: str


def as_role(url, role):
    return url_with(url, user=role, password=role)


def install(commit, folder):
    """The Python of an environment with that release. It shares our libraries where they suit."""
    python = folder / "bin" / "python"
    if (folder / "installed").exists():
        return python
    archive = ["git", "-C", ROOT, "archive", "--prefix=release/", "-o", folder / "release.tar"]
    if subprocess.run([*archive, commit]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"git lacks commit {commit}")
    venv.create(folder, symlinks=True)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (libraries / "shared.pth").write_text("\n".join(site.getsitepackages()))
    pip = [python, "-m", "pip", "install", "--quiet", f"{folder / 'release.tar'}[hdbscan]"]
    subprocess.run(pip, check=True, cwd=folder)
    (folder / "installed").touch()
    return python


def make_inputs(url, folder, analyst):
    rng = np.random.default_rng(1)
    centres = np.repeat([[-100, 30], [-97, 33], [-95, 29]], 100, axis=0)
    places = np.vstack([centres + rng.normal(0, 0.15, (300, 2)), [[-102, 31], [-96, 35]]])
    with Sql(url) as sql:
        sql("CREATE EXTENSION postgis")
        sql.points(
            "places",
            places,
            name=[f"place {i}" for i in range(302)],
            height=rng.uniform(0, 1000, 302),
            sales=rng.integers(0, 9, 302),
            side=["west" if x < -98.5 else "east" for x in places[:, 0]],
        )
        sql(f"""ALTER TABLE places ADD opened timestamptz;
                UPDATE places SET opened = timestamptz '2020-01-01' + id * interval '7 hours';
                CREATE VIEW projected AS SELECT id, ST_Transform(geom, 32614) AS geom FROM places;
                GRANT SELECT ON places, projected TO {analyst}""")
    (daily := folder / "daily").mkdir()
    stations = {f"USC0000000{i:x}": (30 + i / 100, -100 + 3 * (i % 2)) for i in range(12)}
    lines = (f"{id_},{latitude},{longitude}\n" for id_, (latitude, longitude) in stations.items())
    (daily / "stations.csv").write_text("id,latitude,longitude\n" + "".join(lines))
    for id_ in stations:
        (daily / f"{id_}.dly").write_bytes(stormy_years(id_, 80 + 20 * rng.gumbel(size=30)))
    (folder / "shops.csv").write_text("lon,lat\n" + "".join(f"{x},{y}\n" for x, y in places[::20]))


@pytest.fixture(scope="module", params=RELEASES.values(), ids=RELEASES)
def released(request, server, tmp_path_factory):
    python = install(request.param, request.config.cache.mkdir(f"release-{request.param}"))
    folder = tmp_path_factory.mktemp("released")
    analyst, reader = roles = [f"role_{uuid.uuid4().hex[:12]}" for _ in range(2)]
    with Sql(server) as admin:
        for role in roles:
            admin(f"CREATE ROLE {role} LOGIN PASSWORD '{role}'")
        try:
            with new_database(server) as url:
                make_inputs(url, folder, analyst)
                script = Path(__file__).with_name("use_release.py")
                arguments = url, as_role(url, analyst), analyst, reader, folder
                quick = os.environ | {"NUMBA_OPT": "0"}  # Compiling takes most of the time.
                subprocess.run([python, "-I", script, *arguments], check=True, env=quick)
                with Sql(url) as sql:
                    sql(USERS_VIEWS)
                    for number, (relation, _) in enumerate(sql(RELATIONS, PUBLIC)):
                        sql(f"CREATE VIEW mine.view_{number} AS TABLE {relation}")
                yield Released(url, folder, analyst, reader)
        finally:
            admin(f"DROP ROLE {analyst}, {reader}")


@pytest.fixture
def url(server, released):
    """A copy of the released database, which is not yet upgraded."""
    with new_database(server, released.url) as url:
        yield url


def contents(url, relations=None):
    """What a role sees, as {relation: (columns, rows)}: of all, or of just these columns."""
    with Sql(url) as sql:
        now = dict(sql(RELATIONS, [*PUBLIC, "mine"]))
        found = {}
        for relation in relations or now:
            columns = now[relation][: len(relations[relation][0]) if relations else None]
            names = ", ".join(name for name, _ in columns)
            found[relation] = (
                columns,
                sql.column(f"SELECT ROW({names})::text FROM {relation} ORDER BY 1"),
            )
        return found


def test_every_role_sees_the_same_in_every_public_view_and_in_its_own(db, url, released):
    urls = url, as_role(url, released.analyst), as_role(url, released.reader)
    before = [contents(one) for one in urls]
    assert [
        name for name in before[0] if name.startswith("kmeans.") and not before[0][name][1]
    ] == []
    with pytest.raises(DatabaseError, match="kmeans-pg init"):
        db.versions()
    assert db.init()["schema"] == schema.REVISION
    for one, seen in zip(urls, before, strict=True):
        for relation, (columns, rows) in contents(one, seen).items():
            assert columns == seen[relation][0], relation
            assert rows == seen[relation][1], relation


def test_an_upgraded_database_is_defined_as_a_new_one_is(db, sql, template):
    definitions = """
        SELECT oid::regprocedure::text, pg_get_functiondef(oid) FROM pg_proc
        WHERE pronamespace::regnamespace::text IN ('kmeans', 'kmeans_store', 'ghcnd')
        UNION ALL
        SELECT viewname, definition FROM pg_views WHERE schemaname IN ('kmeans', 'ghcnd')
        UNION ALL
        SELECT tablename, concat(policyname, cmd, qual, with_check) FROM pg_policies
        ORDER BY 1, 2"""
    db.init()
    with Sql(template) as new:
        assert sql(definitions) == new(definitions)


def test_each_analysis_predicts_reports_runs_and_diffs_again(db, released):
    db.init()
    for ref, expected in json.loads((released.folder / "predictions.json").read_text()).items():
        assert db.predict(ref, db.show(ref).spec["source"]) == expected, ref
    for before in db.versions():
        if not before.is_current:
            continue
        assert before.report().summary
        after = db.run(before.analysis)
        assert (after.snapshot, after.options) == (before.snapshot, before.options)
        for algorithm in before.algorithms:
            found = db.diff(f"{before}:{algorithm}", f"{after}:{algorithm}")
            assert (found["added"], found["removed"]) == (0, 0), after
            assert found["changed"] == 0 or algorithm == "hdbscan", after  # It has a new default.
        assert after.report().summary
    assert "The clusters" in db.show("plain@1").report().html
    assert len(db.regions("towns")) == len(db.regions("towns@1")) == 4


def test_each_analysis_gets_its_keys_under_their_own_types(db, sql, url, released):
    sql("DROP VIEW projected; ALTER TABLE shops ALTER id TYPE uuid USING md5(id::text)::uuid")
    db.init()
    with Sql(as_role(url, released.analyst)) as theirs:
        theirs("SET TimeZone = 'Asia/Kathmandu'")
        for name, key in (("plain", "id"), ("stable", "side, opened")):
            view = f"kmeans_layers.{name}_assignments"
            joined = theirs(f"SELECT id, kmeans FROM places JOIN {view} USING ({key})")
            assert len(joined) == db.show(name).n_points
        assert theirs.column(
            "SELECT kmeans FROM kmeans_layers.plain_assignments ORDER BY id"
        ) == sql.labels("plain")
    for name in ("flat", "shops"):  # The source is gone, or its type no longer holds the keys.
        keys = sql.column(f"SELECT id FROM kmeans_layers.{name}_assignments")
        assert len(keys) == db.show(name).n_points and {type(key) for key in keys} == {str}

    # Rows that are added to a released snapshot show in no released version.
    stored = """SELECT version, algorithm, fid, source_id, cluster_id FROM kmeans.map_points
                WHERE analysis = 'grouped' AND version < 3"""
    before = sorted(sql(stored), key=str)
    sql("INSERT INTO places SELECT id + 1000, geom, name, 0, 0, side FROM places WHERE id = 20")
    db.run("grouped")
    assert sql.value("SELECT count(*) FROM kmeans_store.pools WHERE analysis = 'grouped'") == 2
    assert sorted(sql(stored), key=str) == before
    db.rollback("grouped@1")
    assert sql.value("SELECT count(*) FROM kmeans_layers.grouped_assignments") == 302


def test_jobs_schedules_pins_and_grants_work_on(db, sql, url, released):
    db.init()
    sql("UPDATE kmeans_store.schedules SET next_run = now()")
    with kmeans_pg.connect(as_role(url, released.analyst)) as owner:
        assert owner.worker(once=True) == {"done": 1, "unchanged": 1}
        assert owner.show("stable").spec["k"] == 4
        sql("DELETE FROM places WHERE id = 9")
        with kmeans_pg.connect(as_role(url, released.reader)) as reader:
            reader.submit("plain")
            assert owner.worker(once=True) == {"done": 1}
            assert [version.ref for version in reader.versions()] == [
                f"plain@{number}" for number in (1, 2, 3, 4)
            ]
        assert owner.prune("plain", keep=1) == [2, 3]
        sql("DROP SCHEMA mine CASCADE")
        assert owner.drop("flat") == 2


@needs_qgis
def test_a_released_qgis_project_shows_the_same(db, url, released, tmp_path):
    # The projects name the released database, which other tests copy, so they get this copy's name.
    old, new = (conninfo_to_dict(one)["dbname"] for one in (released.url, url))
    for name in ("current", "first"):
        with ZipFile(released.folder / f"{name}.qgz") as archive:
            project = archive.read("project.qgs").decode()
        assert old in project
        (tmp_path / f"{name}.qgs").write_text(project.replace(old, new))
    questions = [("project", path, path.with_suffix(".png")) for path in tmp_path.glob("*.qgs")]
    before = ask_qgis(*questions)
    for project in before:
        assert all(layer["valid"] for layer in project["layers"].values())
        assert project["layers"]["k-means/Points"]["fetched"] > 290
    db.init()
    assert ask_qgis(*questions) == before


@contextmanager
def changing_nothing(sql, url, last_step):
    """The upgrade does `last_step` when all else is done, and must leave the dump as it was."""

    def dump():
        text = subprocess.check_output([postgres_program(sql, "pg_dump"), url], text=True)
        return [line for line in text.splitlines() if "restrict " not in line]  # A random key.

    sql(f"""CREATE FUNCTION last_step() RETURNS event_trigger LANGUAGE plpgsql AS $$
            BEGIN IF current_query() ~ 'ALL ROUTINES' THEN {last_step}; END IF; END $$;
            CREATE EVENT TRIGGER last_step ON ddl_command_end EXECUTE FUNCTION last_step()""")
    before = dump()
    yield
    assert dump() == before
    sql("DROP EVENT TRIGGER last_step")


def test_an_upgrade_that_fails_changes_nothing(cli, sql, url):
    with changing_nothing(sql, url, "RAISE disk_full"):
        assert "disk" in cli("init", status=1).output
    cli("init")
    assert "plain@2" in cli("show", "plain").output


def test_an_upgrade_that_is_killed_changes_nothing(db, sql, url, spawn):
    asleep = """SELECT pid FROM pg_stat_activity
                WHERE datname = current_database() AND wait_event = 'PgSleep'"""
    wait = "WHILE NOT pg_try_advisory_xact_lock(7) LOOP PERFORM pg_sleep(0.05); END LOOP"
    with changing_nothing(sql, url, wait):
        sql("SELECT pg_advisory_lock(7)")
        process = spawn("init")
        (backend,) = until(lambda: sql.column(asleep))
        process.kill()
        finish(process, status=-9)
        sql("SELECT pg_advisory_unlock(7)")
        until(lambda: not sql("SELECT FROM pg_stat_activity WHERE pid = %s", backend))
    db.init()
    assert db.show("plain").number == 2
