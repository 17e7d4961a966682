import os

import pytest

from kmeans_pg.errors import DataError
from kmeans_pg.outputs.files import writing
from tests.processes import posix_only


@posix_only
def test_a_file_is_replaced_only_when_asked_and_keeps_its_mode(tmp_path):
    (path := tmp_path / "a.txt").write_text("old")
    path.chmod(0o600)
    with pytest.raises(DataError, match="--overwrite"), writing(path, False):
        pass
    with writing(path, True) as temporary:
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_failure_leaves_nothing_behind(tmp_path):
    with pytest.raises(ZeroDivisionError), writing(tmp_path / "a.txt", False) as temporary:
        temporary.write_text("half")
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(DataError, match="already exists"), writing(path, False) as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


@pytest.mark.parametrize(("name", "cause"), [(".", "not a file"), ("no/a.txt", "no folder")])
def test_a_path_that_cannot_be_a_file_is_refused(tmp_path, name, cause):
    with pytest.raises(DataError, match=cause), writing(tmp_path / name, True):
        pass


@pytest.mark.parametrize("log", ["wal", "journal"])
def test_a_geopackage_that_is_open_is_not_replaced(tmp_path, log):
    (tmp_path / "a.gpkg").touch()
    (tmp_path / f"a.gpkg-{log}").touch()
    with pytest.raises(DataError, match="Close it in QGIS"), writing(tmp_path / "a.gpkg", True):
        pass


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    with writing("~/a.txt", False) as temporary:
        temporary.write_text("new")
    assert (tmp_path / "a.txt").read_text() == "new"
