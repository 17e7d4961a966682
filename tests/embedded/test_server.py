"""The embedded server's life, in a home of its own whose path is long and odd."""

import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psycopg
import pytest
import rattler

from kmeans_pg.embedded import Server, account, home, install
from kmeans_pg.errors import DatabaseError
from tests.processes import until
from tests.servers import stopped_afterwards

pytestmark = pytest.mark.skipif(not install.is_supported(), reason="conda-forge has no build")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root's server has another account")


@pytest.fixture(scope="module")
def folder():
    """Unlike pytest's own folders, one that another account may enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


@pytest.fixture(scope="module")
def first_starts(folder):
    """Three commands at once, in a home where an install and a set-up were interrupted."""
    embedded = Server(folder / "Zoë's maps, 100% & more" / ("long " * 15).strip())
    home.make_open_folder(embedded.programs)
    (embedded.programs / "postgres").write_text("half a program")
    home.make_open_folder(embedded.files / "data.unfinished" / "base")
    with stopped_afterwards(embedded):
        commands = [command(embedded, "url") for _ in range(3)]
        yield embedded, [(process.communicate()[0], process.returncode) for process in commands]
    shutil.rmtree(home.socket_folder(embedded.files))


@pytest.fixture
def embedded(first_starts):
    first_starts[0].start()
    return first_starts[0]


def command(embedded, *words):
    hostile = {"PGPORT": "1", "PGDATA": "/none", "LC_ALL": "xx_XX.UTF-8", "PROJ_DATA": "/none"}
    return subprocess.Popen(
        [sys.executable, "-m", "kmeans_pg", "db", *words],
        env=os.environ | hostile | {"KMEANS_PG_HOME": str(embedded.home)},
        stdout=subprocess.PIPE,
        text=True,
        umask=0o077,
    )


def ask(embedded, query):
    with psycopg.connect(embedded.url) as connection:
        cursor = connection.execute(query)
        return cursor.fetchone()[0] if cursor.description else None


def test_simultaneous_first_starts_all_get_a_url_that_psql_takes(first_starts, embedded):
    assert first_starts[1] == [(f"{embedded.url}\n", 0)] * 3
    psql = [embedded.programs / "psql", embedded.url, "-XAtc", "SELECT count(*) FROM ghcnd.states"]
    assert subprocess.check_output(psql) == b"0\n"


def worker_pid(embedded):
    """That of the worker which takes a new job."""
    query = """CALL kmeans.run('shops', '{"from": "shops", "k": 2, "algorithms": "kmeans"}')"""
    subprocess.run([embedded.programs / "psql", embedded.url, "-Xqc", query], check=True)
    return int(ask(embedded, "SELECT worker FROM kmeans.jobs ORDER BY id DESC").split(":")[1])


def test_psql_alone_gets_a_result_from_a_worker_that_rests_and_comes_back(embedded):
    ask(embedded, "CREATE TABLE shops AS SELECT id, ST_Point(id, 0) FROM generate_series(1, 9) id")
    pid = worker_pid(embedded)
    assert ask(embedded, "SELECT count(DISTINCT kmeans) FROM kmeans_layers.shops_assignments") == 2
    assert not embedded.worker.log.stat().st_mode & 0o077
    at_rest = """SELECT bool_and(state = 'idle' AND state_change < now() - interval '1.2 s')
                 FROM pg_stat_activity WHERE application_name = 'kmeans-pg'"""
    until(lambda: ask(embedded, at_rest), seconds=20)

    os.kill(pid, signal.SIGKILL)
    until(lambda: embedded.worker.log.read_text().count("is waiting for jobs") == 2, seconds=60)
    assert ask(embedded, "SELECT kmeans.has_worker()")


def test_worker_once_counts_the_attempts_of_the_embedded_worker(embedded):
    def once():
        arguments = [sys.executable, "-m", "kmeans_pg", "worker", "--once"]
        env = os.environ | {"KMEANS_PG_HOME": str(embedded.home)}
        env.pop("KMEANS_PG_DB", None)
        ended = subprocess.run(arguments, env=env, stdout=subprocess.PIPE, text=True)
        return ended.returncode, ended.stdout

    def submit(name, where):
        spec = json.dumps({"from": "rods", "k": 2, "algorithms": "kmeans", "where": where})
        return ask(embedded, f"SELECT kmeans.submit('{name}', $${spec}$$)")

    embedded.start_worker([0])
    ask(embedded, "CREATE TABLE rods AS SELECT id, ST_Point(id, 0) FROM generate_series(1, 9) id")
    job = submit("bad", "1 / (id - id) > 0")
    until(lambda: ask(embedded, f"SELECT error FROM kmeans.jobs WHERE id = {job}"), seconds=60)
    ask(embedded, "UPDATE kmeans_store.jobs SET run_at = now() + '1 h' WHERE failures > 0")
    assert once() == (1, "Attempts: 1 failed.\n")
    ask(embedded, f"SELECT kmeans.cancel({job})")


def test_the_worker_gives_way_to_a_newer_release_only_and_ends_with_the_server(embedded):
    def group_after(release):
        embedded.start_worker(release)
        return json.loads(embedded.worker.record.read_text())["group"]

    first = group_after([0])
    assert group_after([0]) == first
    newer = group_after([9999])
    assert newer != first and group_after([9998]) == newer
    assert embedded.stop() and not embedded.worker.is_running()

    embedded.start()
    assert not embedded.worker.is_running()  # As the tests' own server has none.
    group_after([0])
    embedded._run("pg_ctl stop", embedded.data, "-mimmediate")
    until(lambda: not embedded.worker.is_running(), seconds=30)


def test_it_is_private_durable_and_knows_datums(embedded):
    assert home.is_private(home.socket_folder(embedded.files), account.find().uid)
    expected = dict.fromkeys(["fsync", "synchronous_commit", "full_page_writes"], "on")
    expected |= {"listen_addresses": "", "server_encoding": "UTF8", "jit": "off"}
    assert {name: ask(embedded, f"SHOW {name}") for name in expected} == expected
    assert ask(embedded, "SELECT upper('é')") == "É"
    nad27 = ask(embedded, "SELECT ST_X(ST_Transform(ST_Point(-97, 30, 4326), 4267))")
    assert 1e-4 < nad27 + 97 < 1e-3


def test_stop_says_whether_it_was_running(embedded, folder):
    assert json.loads(command(embedded, "stop", "--json").communicate()[0]) == {"stopped": True}
    assert not embedded.is_running()
    assert not embedded.stop()
    assert not Server(folder / "unused").stop()
    assert not (folder / "unused").exists()


def test_a_crash_loses_no_commit_even_if_the_process_id_is_reused(embedded):
    ask(embedded, "CREATE TABLE kept AS SELECT 42")
    pid_file = embedded.data / "postmaster.pid"
    pid, rest = pid_file.read_bytes().split(b"\n", 1)
    same_account = account.as_owner_of(embedded.data)
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, **same_account) as bystander,
        closing(psycopg.connect(embedded.url)) as session,
    ):
        straggler = session.info.backend_pid  # It outlives the crash for a while.
        os.kill(straggler, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, [straggler, signal.SIGCONT]).start()
        os.kill(int(pid), signal.SIGKILL)
        while embedded.is_running():
            pass
        pid_file.write_bytes(b"%d\n%s" % (bystander.pid, rest))
        embedded.start()
        assert bystander.poll() is None
    assert ask(embedded, "TABLE kept") == 42


def test_it_recovers_when_a_cleaner_removes_its_socket(embedded):
    shutil.rmtree(home.socket_folder(embedded.files))
    embedded.start()
    assert ask(embedded, "SELECT 1") == 1


def test_finding_it_running_imports_nothing_heavy(embedded):
    script = "import sys; from kmeans_pg import embedded; embedded.start(); print(*sys.modules)"
    environment = os.environ | {"KMEANS_PG_HOME": str(embedded.home)}
    modules = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert not {"rattler", "filelock", "psycopg", "numpy", "asyncio"} & set(modules.split())


def test_a_socket_folder_that_others_can_enter_is_refused(folder):
    home.make_open_folder(folder / "planted")
    (folder / "planted").chmod(0o777)
    with pytest.raises(DatabaseError, match="another account"):
        home.make_private_folder(folder / "planted", account.ensure())


@as_root
def test_a_home_that_only_root_can_enter_is_linked_to_an_open_place(folder, monkeypatch, caplog):
    monkeypatch.setattr(home, "ROOTS_HOME", folder / "open")
    (folder / "closed").mkdir(0o700)
    home.make_files_folder(folder / "closed")
    assert Server(folder / "closed").files.parent == folder / "open"
    assert str(folder / "open") in caplog.text


@pytest.mark.parametrize("name", ["a$b", "x" * 230, "a-file/home"])
def test_an_unusable_home_is_refused_with_the_mend(folder, name):
    (folder / "a-file").touch()
    with pytest.raises(DatabaseError, match="Set KMEANS_PG_HOME"):
        Server(folder / name).start()


def test_the_install_asks_the_users_mirror(folder, monkeypatch):
    asked = []

    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    for name in ("KMEANS_PG_HOME", "RATTLER_CACHE_DIR"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Empty) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        channel = rattler.Channel(install.CHANNEL).base_url
        (folder / "config.toml").write_text(
            f'[mirrors]\n"{channel}" = ["http://127.0.0.1:{mirror.server_port}/m"]'
        )
        with pytest.raises(DatabaseError, match="could not be installed"):
            Server(folder / "mirrored").start()
        mirror.shutdown()
    assert any(path.startswith("/m/noarch/repodata") for path in asked)


def test_other_platforms_are_pointed_to_docker(folder, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(DatabaseError, match=r"aarch64.*--db.*docker"):
        Server(folder / "arm").start()


def test_a_start_that_fails_on_a_full_disk_says_what_to_free(folder, monkeypatch):
    server = Server(folder / "full")
    home.make_open_folder(server.programs)
    (server.programs / "pg_ctl").symlink_to(shutil.which("false"))
    full = shutil.disk_usage(folder)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    with pytest.raises(DatabaseError, match=r"disk .* is full.* other files .* 200 MB"):
        server._run("pg_ctl start", server.files)
