"""The command line is a thin skin: these check what it prints, where, and its exit status."""

import json
import os
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from kmeans_pg import embedded
from kmeans_pg.cli import cli as program
from tests.servers import url_with

HEAVY = {"numpy", "numba", "sqlalchemy", "psycopg", "rich", "matplotlib"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "kmeans_pg", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--min-points" in done.stdout
    assert not HEAVY & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("name", program.commands)
def test_every_command_and_option_has_help(name):
    command = program.commands[name]
    assert command.help
    assert all(p.help for p in command.params if p.param_type_name == "option")


def test_results_go_to_standard_output_and_notes_to_standard_error(cli, blobs):
    first = cli("run", "a", "--from", "blobs", "-k", "2..5")
    assert "Chose k" in first.stderr and "Chose k" not in first.stdout
    assert ["kmeans", "dbscan"] in [line.split() for line in first.stdout.splitlines()]
    second = cli("run", "a", "--where", "id > 0", "--json")
    assert "Inherited from a@1: --from public.blobs -k 2..5" in second.stderr
    printed = json.loads(second.stdout)
    assert (printed["version"], printed["metrics"]["kmeans"]["points_removed"]) == (2, 1)
    assert printed == json.loads(cli("show", "a", "--json").stdout)
    assert json.loads(cli("run", "a", "--unset", "where", "--json").stdout)["n_points"] == 303


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("list", "a@2 "),
        ("show a@1", "Silhouette"),
        ("compare a@1 a@2:dbscan", "adjusted Rand index"),
        ("diff a@1 a@2 --limit 2", "0 added, 10 removed"),
        ("predict a --from blobs", "source_id,cluster_id\n0,"),
        ("pin a@1", "a@1 is pinned"),
        ("rollback a@1", "a@1 is current, and so is its spec: --from public.blobs -k 3"),
        ("prune a --keep 5", "Deleted nothing"),
        ("schedule a @daily --keep 3", "0 0 * * *"),
        ("schedule", "Nothing is scheduled"),
        ("run a --queue", "Queued job"),
        ("jobs", "no jobs"),
        ("worker --once", "Attempts: none"),
        ("doctor", "ok    schema"),
        ("init", "Ready"),
    ],
)
def test_each_command_prints_text_or_json(cli, db, blobs, words, text):
    db.run("a", source="blobs", k=3)
    db.run("a", where="id >= 10")
    assert text in cli(*words.split()).stdout
    assert isinstance(json.loads(cli(*words.split(), "--json").stdout), dict | list)


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        ("run a -k many", 2, "-k takes"),
        ("run A", 2, "cannot name"),
        ("run a -k 3 --unset k", 2, "both given and unset"),
        ("run a --unset epsilon", 2, 'Did you mean "eps"'),
        ("schedule a --keep 3", 2, "goes with NAME and CRON"),
        ("jobs a --cancel 5", 2, "no NAME"),
        ("run a", 1, "kmeans-pg load"),
        ("show a", 1, "no analysis"),
        ("jobs --cancel 5", 1, "no job 5"),
    ],
)
def test_wrong_usage_exits_with_2_and_failure_with_1(cli, words, status, text):
    result = cli(*words.split(), status=status)
    assert text in result.stderr and not result.stdout


def test_db_may_stand_before_or_after_the_command(cli, tmp_path):
    nowhere = f"host={tmp_path}"
    for words in (("--db", nowhere, "list"), ("list", "--db", nowhere)):
        assert "server is running" in cli(*words, status=1).stderr


def test_drop_asks_first(cli, db, blobs):
    db.run("a", source="blobs", k=3)
    for answer in ("n\n", ""):
        cli("drop", "a", input=answer, status=1)
    assert "Dropped a and its 1 version." in cli("drop", "a", input="y\n").stdout


def test_users_text_is_neither_a_formula_nor_a_control_code(cli, db, sql):
    sql.points("t", [(0, 0), (1, 1), (2, 2)], code=["=1+1", "-7", "\x1b[2J"])
    db.run("a", source="t", id="code", k=1)
    db.run("a", where="id < 2")
    assert "\x1b" not in cli("diff", "a@1", "a@2").stdout_bytes.decode()
    assert "\n'=1+1,0\n-7,0\n" in cli("predict", "a", "--from", "t", "--id", "code").stdout


def test_the_demo_needs_no_data_and_keeps_apart_from_the_real_stations(cli, sql, tmp_path):
    for _ in range(2):
        printed = cli("demo", "-o", tmp_path).stdout
    assert "synthetic" in printed and "load --download" in printed.splitlines()[-3]
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"report.html", "map.qgz", "report-2.html", "map-2.qgz"}
    assert sql.value("SELECT count(*) FROM ghcnd.stations") == 0


def test_an_id_cannot_start_a_row_of_its_own(cli, db, sql):
    sql.points("t", [(0, 0), (1, 1)], code=["a\r=1", "b"])
    db.run("a", source="t", k=1)
    printed = cli("predict", "a", "--from", "t", "--id", "code").stdout_bytes
    assert printed.replace(os.linesep.encode(), b"\n") == b'source_id,cluster_id\n"a\r=1",0\nb,0\n'


def test_a_saved_filter_cannot_hide_part_of_itself(cli, db, blobs):
    db.run("a", source="blobs", k=2, where="id > 0 -- \x1b[2K\rAND id < 99")
    db.run("a")
    for words in ("show a", "rollback a@1", "adopt a"):
        printed = cli(*words.split()).stdout_bytes.decode().replace(os.linesep, "\n")
        assert "AND id < 99" in printed and "[2K" in printed and "\r" not in printed
    assert r"id > 0 -- \x1b[2K\rAND id < 99" in printed


def test_adopt_shows_all_that_a_run_will_execute(cli, url, blobs):
    theirs = url_with(url, options="-c search_path=theirs,public")
    cli("run", "a", "--from", "blobs", "-k", 2, "--db", theirs)
    printed = cli("adopt", "a").stdout
    assert re.search(r"Source: +public.blobs\n +Filter: +none\n +Search path: +theirs", printed)
    assert "with your rights" in printed
    assert "theirs" in json.loads(cli("adopt", "a", "--json").stdout)["settings"]["search_path"]


@pytest.mark.parametrize("words", ["run Texas", "run a -k ten", "run A --queue", "load"])
def test_wrong_usage_is_named_before_the_embedded_database_is_installed(monkeypatch, words):
    monkeypatch.setattr(embedded, "start", lambda: pytest.fail("It was started."))
    assert CliRunner().invoke(program, words, env={"KMEANS_PG_DB": None}).exit_code == 2


def test_a_limit_holds_for_json_too(cli, db, blobs):
    db.run("a", source="blobs", k=3)
    compare = "compare", "a", "a:dbscan", "--json"
    every = json.loads(cli(*compare).stdout)["cross_table"]
    (first,) = json.loads(cli(*compare, "--limit", 1).stdout)["cross_table"]
    assert len(every) > 1 and first["n_points"] == max(cell["n_points"] for cell in every)


def test_db_commands_say_that_they_are_not_about_the_named_database(monkeypatch):
    monkeypatch.setattr(embedded, "stop", lambda: False)
    result = CliRunner().invoke(program, "--db other db stop", env={"KMEANS_PG_DB": None})
    assert "embedded database, not the one in --db" in result.stderr


def test_a_name_may_start_with_a_tilde(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~$shops.csv").write_text("lat,lon\n1,2\n3,4\n")
    cli("load", "~$shops.csv", "--into", "shops")
    cli("run", "a", "--from", "shops", "-k", 1, "--algorithms", "kmeans")
    cli("report", "a", "-o", "~texas.html", "--figures", "~figures")
    assert {path.name for path in tmp_path.iterdir()} == {"~$shops.csv", "~texas.html", "~figures"}


@pytest.mark.parametrize(
    ("words", "mend"),
    [
        ("drop a@1", "prune a --keep"),
        ("drop a@1 --yes", "prune a --keep"),
        ("predict a --from blobs --into out.csv", "> FILE.csv"),
    ],
)
def test_a_likely_slip_is_told_its_mend(cli, db, blobs, words, mend):
    db.run("a", source="blobs", k=2, algorithms="kmeans")
    assert mend in cli(*words.split(), status=2).stderr
