"""A project's layers connect as the command did, and no file that it writes holds a secret."""

import shutil
import socket
import subprocess
import tempfile
from configparser import ConfigParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from psycopg.conninfo import conninfo_to_dict

import kmeans_pg
from kmeans_pg.embedded import Server, account, install
from kmeans_pg.errors import DataError
from tests.databases import Sql
from tests.headless import ask_qgis, needs_qgis
from tests.servers import stopped_afterwards, url_with


@pytest.fixture
def services(tmp_path, monkeypatch):
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "services"))
    return tmp_path / "services"


@pytest.fixture
def tls_server(tmp_path):
    """A server that needs a client certificate. Returns its URL."""
    if not install.is_supported():
        pytest.skip("conda-forge has no build")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        with stopped_afterwards(Server(Path(name))) as server:
            server.start()
            server.stop()
            request = "req -x509 -newkey rsa:2048 -nodes -keyout server.key -out server.crt"
            subject = "-subj /CN=postgres -addext subjectAltName=DNS:localhost"
            as_owner = {"cwd": server.data, "check": True} | account.as_owner_of(server.data)
            subprocess.run(
                [server.programs / "openssl", *f"{request} {subject}".split()], **as_owner
            )
            for ending in ("crt", "key"):
                shutil.copy(server.data / f"server.{ending}", tmp_path / f"Zoë's own.{ending}")
            (server.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 cert\n")
            settings = f"-h 127.0.0.1 -p {port} -k '' -c ssl=on -c ssl_ca_file=server.crt"
            start = ["start", "-D.", "-lserver.log", "-o", settings]
            subprocess.run([server.programs / "pg_ctl", *start], **as_owner)
            try:
                yield f"postgresql://postgres@localhost:{port}/kmeans"
            finally:
                subprocess.run([server.programs / "pg_ctl", "stop", "-D."], **as_owner)


def write(target, path):
    """Write a project, and return where its first layer connects."""
    with kmeans_pg.connect(target) as db:
        db.qgis("a", path, overwrite=True)
    return ElementTree.parse(path).findtext(".//datasource").partition(" key=")[0]


def read(services):
    parser = ConfigParser(interpolation=None)
    parser.read(services)
    return {name: dict(parser[name]) for name in parser.sections()}


@needs_qgis
def test_layers_connect_with_the_certificates_of_the_url(
    tls_server, services, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    files = {"sslrootcert": "Zoë's own.crt", "sslcert": "Zoë's own.crt", "sslkey": "Zoë's own.key"}
    url = url_with(tls_server, sslmode="verify-full", **files)
    with kmeans_pg.connect(url) as db, Sql(url) as sql:
        db.init()
        sql.points("spots", [(0, 0), (0, 1), (9, 0), (9, 1)])
        db.run("a", source="spots", k=2, algorithms="kmeans")
        db.qgis("a", tmp_path / "a.qgz")
    assert "hostaddr" not in services.read_text()  # The name may get another address.
    monkeypatch.chdir("/")
    (project,) = ask_qgis(("project", tmp_path / "a.qgz", tmp_path / "a.png"))
    assert all(layer["valid"] for layer in project["layers"].values())
    assert project["layers"]["k-means/Points"]["fetched"] == 4


def test_a_service_is_added_only_when_needed_once_and_without_secrets(
    db, blobs, make_role, services, tmp_path
):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    db.grant("a", (role := make_role()).name)
    path = tmp_path / "a.qgs"
    assert "service" not in write(url_with(role.url, connect_timeout="9"), path)
    assert not services.exists()

    lines = [f"{key}={value}" for key, value in conninfo_to_dict(role.url).items()]
    services.write_text(mine := "# Mine\n[maps]\n" + "\n".join(lines))
    assert write("service=maps", path).startswith("service='maps'")
    options = "-c search_path=public"
    for target in (
        url_with(role.url, options=options, sslpassword="hidden"),
        f"service=maps options='{options}'",
    ):
        source = write(target, path)
        (name,) = read(services).keys() - {"maps"}
        assert f"service='{name}'" in source
        assert read(services)[name]["options"] == options
    assert services.read_text().startswith(mine + "\n")
    written = services.read_text().removeprefix(mine) + path.read_text()
    assert "hidden" not in written and role.password not in written


def test_a_service_that_cannot_be_written_leaves_no_project(db, url, blobs, tmp_path, monkeypatch):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    (tmp_path / "file").touch()
    monkeypatch.setenv("PGSERVICEFILE", str(tmp_path / "file" / "services"))
    with pytest.raises(DataError, match="PGSERVICEFILE"):
        write(url_with(url, options="-c jit=off"), tmp_path / "a.qgs")
    with pytest.raises(DataError, match="line break"):
        write(url_with(url, options="-c jit=off\n-c jit=off"), tmp_path / "a.qgs")
    assert not (tmp_path / "a.qgs").exists()
