"""A server that root starts has an account of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from kmeans_pg.embedded import Server, account, home, install
from kmeans_pg.errors import DatabaseError
from tests.databases import Sql
from tests.servers import stopped_afterwards

pytestmark = pytest.mark.skipif(
    not install.is_supported() or os.geteuid() != 0, reason="needs root and the embedded server"
)


@pytest.fixture
def folder():
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name).resolve()


def nobody_can(*command):
    done = subprocess.run(command, user="nobody", extra_groups=[], cwd="/", capture_output=True)
    return done.returncode == 0


def access_of_nobody(server):
    return [
        nobody_can(server.programs / "psql", server.url, "-Xc", "SELECT 1"),
        nobody_can("test", "-r", server.data / "global" / "pg_control"),
        nobody_can("test", "-w", server.data / "pg_hba.conf"),
    ]


def test_a_server_that_runs_as_nobody_is_taken_over_whole(folder, monkeypatch):
    server = Server(folder / "a home")  # With a space, so that its socket is under /tmp.
    space, outside = folder / "tablespace", folder / "outside"
    for path in space, outside:
        path.mkdir()
        shutil.chown(path, "nobody")
    with stopped_afterwards(server):
        with monkeypatch.context() as patch:
            patch.setattr(account, "NAME", "nobody")
            url = server.start()
        with Sql(url) as sql:
            sql(f"CREATE TABLESPACE far LOCATION '{space}'")
            sql("CREATE TABLE near AS SELECT 1 AS n; CREATE TABLE far TABLESPACE far AS SELECT 2")
        (server.data / "link").symlink_to(outside)
        (folder / "roots").touch()
        (server.data / "hard link").hardlink_to(folder / "roots")
        assert access_of_nobody(server) == [True] * 3

        assert server.start() == url
        assert access_of_nobody(server) == [False] * 3
        assert not nobody_can("test", "-r", space)
        assert (outside.owner(), (folder / "roots").owner()) == ("nobody", "root")
        with Sql(url) as sql:
            assert sql.column("TABLE near UNION TABLE far ORDER BY 1") == [1, 2]
            sql("INSERT INTO far VALUES (3); CHECKPOINT")

        # As after a takeover that was interrupted: the data folder changes owner last.
        server.stop()
        for path in server.data, server.data / "pg_hba.conf":
            shutil.chown(path, "nobody")
        with Sql(server.start()) as sql:
            assert sql.value("SELECT count(*) FROM far") == 2
        assert access_of_nobody(server) == [False] * 3
    shutil.rmtree(home.socket_folder(server.files))


def test_root_does_not_take_another_users_home(folder):
    server = Server(folder)
    server.data.mkdir(parents=True)
    for path in server.files, server.data:
        shutil.chown(path, "daemon")
    for action in server.start, server.stop:
        with pytest.raises(DatabaseError, match="belongs to another user"):
            action()
    assert server.data.owner() == "daemon"


def test_an_account_that_cannot_be_created_is_named_with_the_fix(folder, monkeypatch):
    def missing(*_, **__):
        raise FileNotFoundError(2, "No such file or directory")

    monkeypatch.setattr(account, "NAME", "kmeans-pg-absent")
    monkeypatch.setattr(subprocess, "run", missing)
    with pytest.raises(DatabaseError, match=r"kmeans-pg-absent could not be created.*useradd"):
        Server(folder).start()
