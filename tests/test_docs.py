"""The docs' examples run, and the docs cover all that is public."""

import gzip
import re
import shlex
from pathlib import Path

import click
import pytest

import kmeans_pg
from kmeans_pg.cli import cli as program
from kmeans_pg.readers.synthetic import write_synthetic_stations
from tests.servers import new_database

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
# The other pages need a download, files of one's own or Docker. Their own tests try those.
RUNNABLE = """runs sql cookbook scheduling sharing python kmeans dbscan metrics limits report qgis
              export profiles shapes"""
COMMAND = re.compile(r'^(?:\$ )?((?:kmeans-pg |psql "\$)(?:"[^"\n]*"|\\\n|.)*)', re.MULTILINE)


def examples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def obey(line, cli, sql):
    program, *words = shlex.split(line.replace("\\\n", ""), comments=True)
    if program == "psql":
        assert sql(words[words.index("-c") + 1]) != [], line
    else:
        cli(*words)


def follow(page, cli, sql, **names):
    """Run a page's examples in order. Returns how many steps that was."""
    steps = 0
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
        elif language == "sql":
            assert sql(code) != [], code
        elif language in ("sh", "console"):
            for line in COMMAND.findall(code):
                obey(line, cli, sql)
                steps += 1
        steps += language in ("python", "sql")
    return steps


def test_a_psql_example_that_finds_no_rows_fails(cli, sql, tmp_path):
    (page := tmp_path / "page.md").write_text('```sh\npsql "$URL" -c "SELECT 1 WHERE false"\n```')
    with pytest.raises(AssertionError, match="WHERE false"):
        follow(page, cli, sql)


@pytest.fixture(scope="module")
def texas(make_database, template, tmp_path_factory):
    """A database whose stations are the synthetic ones."""
    url = make_database(template)
    file = write_synthetic_stations(tmp_path_factory.mktemp("list") / "stations.txt", n=1500)
    with kmeans_pg.connect(url) as db:
        db.load(file, into="made_up")
        with db.engine.begin() as connection:
            connection.exec_driver_sql("""
                INSERT INTO ghcnd.stations (id, name, state, country, elevation, geom)
                SELECT id, name, 'TX', 'US', elevation, geom FROM made_up""")
    return url


@pytest.fixture
def url(server, texas, monkeypatch, tmp_path):
    with new_database(server, texas) as url:
        monkeypatch.setenv("KMEANS_PG_DB", url)
        monkeypatch.chdir(tmp_path)
        yield url


@pytest.mark.parametrize("name", RUNNABLE.split())
def test_the_examples_run(name, db, cli, sql):
    page = ROOT / "docs" / f"{name}.md"
    if not re.search(r"run texas --where|db\.run\(\"texas\", where", page.read_text("utf-8")):
        db.run("texas", where="state = 'TX'", k=10)
    assert follow(page, cli, sql, db=db) > 0


def test_the_psql_examples_of_the_other_pages_find_rows(db, cli, sql):
    db.run("texas", where="state = 'TX'", k=10)
    others = "\n".join(
        page.read_text("utf-8") for page in PAGES if page.stem not in RUNNABLE.split()
    )
    lines = [line for line in COMMAND.findall(others) if line.startswith("psql")]
    assert lines
    for line in lines:
        obey(line, cli, sql)


def test_the_tutorial_runs_on_the_real_stations(data, cli, sql, tmp_path):
    stations = gzip.decompress((data / "ghcnd/ghcnd-stations-2024.txt.gz").read_bytes())
    (tmp_path / "ghcnd-stations.txt").write_bytes(stations)
    sql("TRUNCATE ghcnd.stations")
    assert follow(ROOT / "docs" / "tutorial.md", cli, sql) > 5
    assert sql.value("SELECT max(n_points) FROM kmeans.versions") == 6350


def commands(group=program):
    for command in group.commands.values():
        yield from commands(command) if isinstance(command, click.Group) else [command]


def test_every_command_and_option_is_documented():
    for command in commands():
        assert re.search(rf"(`|kmeans-pg |db ){command.name}\b", MANUAL), command.name
        for option in command.params:
            if isinstance(option, click.Option):
                assert any(re.search(rf"{flag}\b", MANUAL) for flag in option.opts), option.opts


def test_every_public_relation_function_and_method_is_documented(sql):
    names = sql.column("""
        SELECT regexp_replace(relname, '^map_', '') FROM pg_class
        WHERE relnamespace::regnamespace::text IN ('kmeans', 'ghcnd') AND relkind IN ('r', 'v', 'm')
        UNION SELECT proname FROM pg_proc WHERE pronamespace = 'kmeans'::regnamespace""")
    names += [name for name in (*dir(kmeans_pg.Database), *kmeans_pg.__all__) if name[0] != "_"]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", MANUAL)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
