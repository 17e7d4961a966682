"""What differs on Windows. Most of it can be tried on any system."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kmeans_pg.errors import DataError, OptionError
from kmeans_pg.outputs.files import writing
from kmeans_pg.paths import matching
from tests.processes import windows_only


def test_redirected_output_is_utf8_under_any_code_page(db, url, blobs):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    db.name("a", 0, "Zoë 東 km²")
    command = [sys.executable, "-m", "kmeans_pg", "show", "a", "--json", "--db", url]
    shown = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1251"})
    assert "Zoë 東 km²" in str(json.loads(shown.decode("utf-8")))


def test_wildcards_match_as_in_a_shell_but_brackets_are_plain(tmp_path):
    (folder := tmp_path / "rain [1]").mkdir()
    for name in ("b.dly", "a.dly", ".hidden.dly", "a.txt"):
        (folder / name).touch()
    assert matching(folder / "*.dly") == [folder / "a.dly", folder / "b.dly"]
    assert matching(folder / "?.txt") == [folder / "a.txt"]
    assert matching(folder / "*.csv") == [folder / "*.csv"]


def test_load_expands_wildcards(cli, db, sql, tmp_path):
    for code, name in (("AS", "Australia"), ("AU", "Austria")):
        (tmp_path / f"{code}-countries.txt").write_text(f"{code} {name}\n")
    cli("load", tmp_path / "*.txt")
    assert sql.column("SELECT code FROM ghcnd.countries ORDER BY 1") == ["AS", "AU"]
    assert "There is no file" in cli("load", tmp_path / "*.dly", status=1).output
    with pytest.raises(OptionError, match="matches 2"):
        db.load(tmp_path / "*.txt", into="one")


def test_a_time_zone_is_stored_as_every_system_spells_it(db, blobs):
    db.run("a", source="blobs", k=3, algorithms="kmeans")
    assert db.schedule("a", "@daily", timezone="america/CHICAGO", keep=1)["timezone"] == (
        "America/Chicago"
    )
    for name in ("America\\Chicago", "UTC."):  # Windows would find their files.
        with pytest.raises(OptionError, match="no time zone"):
            db.schedule("a", "@daily", timezone=name)


def rights(path):
    if os.name != "nt":
        return path.stat().st_mode
    import ctypes

    descriptor, size = ctypes.create_string_buffer(4096), ctypes.c_ulong()
    access_list = 4
    get = ctypes.windll.advapi32.GetFileSecurityW
    assert get(str(path), access_list, descriptor, len(descriptor), ctypes.byref(size))
    return descriptor.raw[: size.value]


def test_a_written_file_has_the_rights_of_any_new_file_in_its_folder(tmp_path):
    if os.name == "nt":  # pytest's folder is itself private.
        subprocess.run(["icacls", tmp_path, "/grant", "*S-1-5-32-545:(OI)(CI)R"], check=True)
    with writing(tmp_path / "ours.txt", False) as draft:
        draft.touch()
    (tmp_path / "plain.txt").touch()
    assert rights(tmp_path / "ours.txt") == rights(tmp_path / "plain.txt")


@windows_only
def test_a_shapefile_with_one_open_part_is_left_whole(tmp_path):
    parts = [tmp_path / f"a{ending}" for ending in (".shx", ".dbf", ".shp")]
    for part in parts:
        part.write_text("old")
    refused = pytest.raises(DataError, match=r"a\.dbf is open in another program")
    with refused, parts[1].open(), writing(parts[2], True, (".shx", ".dbf")) as draft:
        for part in parts:
            draft.with_name(part.name).write_text("new")
    assert [part.read_text() for part in parts] == ["old"] * 3


def test_a_clone_needs_no_symbolic_link():
    package = Path(__file__).parent.parent / "kmeans_pg"
    assert [path for path in package.rglob("*") if path.is_symlink()] == []
