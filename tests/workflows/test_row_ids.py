"""Generated ids stay with their rows, however a file is edited and loaded again."""

import pytest

import kmeans_pg
from tests.station_lists import as_csv, save

# Two towns, in turn, so that a shifted id lands in the other cluster. Some shops share a place.
SHOPS = [(f"shop {n}", 40 + n % 2 * 5 + n // 4 / 100, 7) for n in range(12)]
NEW = ("new", 41, 8)


@pytest.fixture(params=["replace", "drop"])
def reload(request, db, sql, tmp_path):
    """Loads rows as the table `shops`. Returns their ids, in the order of the rows."""

    def reload(rows, header=("name", "lat", "lon"), **options):
        if request.param == "drop":
            sql("DROP TABLE IF EXISTS shops")
        db.load(save(tmp_path, as_csv(rows, header)), into="shops", replace=True, **options)
        return sql.column(f"SELECT {options.get('id', 'id')} FROM shops ORDER BY ctid")

    return reload


def clusters(sql):
    joined = """SELECT name, cluster_id FROM shops JOIN kmeans.current_assignments
                ON source_id = id::text AND algorithm = 'kmeans'"""
    return dict(sql(joined))


def test_deleting_the_first_row_changes_no_other_rows_cluster(db, sql, reload):
    assert reload(SHOPS) == list(range(1, 13))
    db.run("a", source="shops", k=2, algorithms="kmeans")
    before = clusters(sql)
    del before["shop 0"]
    assert reload(SHOPS[:0:-1]) == list(range(12, 1, -1))
    assert clusters(sql) == before
    db.run("a")
    assert clusters(sql) == before


@pytest.mark.parametrize("options", [{}, {"id": "row_number"}])
def test_an_id_is_never_used_again(reload, options):
    reload(SHOPS[:3], **options)
    assert reload(SHOPS[:1], **options) == [1]
    assert reload([NEW, SHOPS[0]], **options) == [4, 1]
    assert reload([(1, 2, 3)], ("other", "lat", "lon"), **options) == [5]


def test_identical_rows_are_matched_one_to_one(reload):
    reload([NEW, SHOPS[0], NEW])
    assert reload([SHOPS[0], NEW, NEW, NEW]) == [2, 1, 3, 4]
    assert reload([NEW]) == [1]


def test_an_edited_row_keeps_its_id_only_if_its_place_identifies_it(reload):
    reload([("a", 1, 1), ("b", 2, 2), ("c", 2, 2), ("d", 3, 3), ("e", "", ""), ("f", "", "")])
    edited = [("B", 2, 2), ("C", 2, 2), ("A", 1, 1), ("d", 4, 4), ("f", "", ""), ("g", "", "")]
    assert reload(edited) == [7, 8, 1, 9, 6, 10]
    assert reload([("B", 2, 2), ("h", 2, 2)]) == [7, 11]


def test_columns_may_be_added_moved_and_change_type(reload):
    reload([(*shop, 1) for shop in SHOPS], ("name", "lat", "lon", "staff"))
    rows = [(1, "x", *shop) for shop in SHOPS[1:]] + [(2.5, "x", *NEW)]
    header = ("staff", "kind", "name", "lat", "lon")
    assert reload(rows, header) == list(range(2, 14))
    assert reload(rows[1:], header) == list(range(3, 14))


@pytest.mark.parametrize(("title", "first"), [("", 0), ("", 1), ("Unnamed: 0", 0), ("X", 1)])
def test_the_row_index_of_pandas_or_r_is_not_content(reload, title, first):
    for start in (0, 1):
        rows = [(n, *shop) for n, shop in enumerate(SHOPS[start:], first)]
        assert reload(rows, (title, "name", "lat", "lon")) == list(range(start + 1, 13))


def test_a_files_own_ids_are_kept_but_renumbering_is_pointed_out(db, sql, tmp_path, caplog):
    for shops, warns in ((SHOPS, False), (SHOPS[:-1], False), (SHOPS[1:], True)):
        rows = [(n, *shop) for n, shop in enumerate(shops)]
        path = save(tmp_path, as_csv(rows, ("fid", "name", "lat", "lon")))
        db.load(path, into="shops", replace=True)
        assert sql.value("SELECT min(fid) FROM shops") == 0
        assert ("--id row_number" in caplog.text) == warns


def test_a_table_that_was_loaded_before_ids_were_recorded_keeps_them(db, sql, reload):
    sql("CREATE TABLE shops (id bigint PRIMARY KEY, name text, geom geometry(Point, 4326))")
    sql("INSERT INTO shops SELECT n, n, ST_Point(7, n, 4326) FROM generate_series(1, 4) AS n")
    db.run("a", source="shops", k=2, algorithms="kmeans")
    assert reload([NEW, ("2", 2, 7), ("3", 3, 7)]) == [5, 2, 3]


def test_a_role_sees_only_its_own_record_of_ids(db, sql, make_role, tmp_path):
    analyst = make_role()
    db.init(analyst.name)
    sql(f"GRANT CREATE ON SCHEMA public TO {analyst.name}")
    db.load(save(tmp_path, as_csv(SHOPS, ("name", "lat", "lon"))), into="shops")
    with kmeans_pg.connect(analyst.url) as theirs:
        for shops, ids in ((SHOPS[3:5], [1, 2]), (SHOPS[4:6], [2, 3])):
            sql("DROP TABLE shops")
            theirs.load(save(tmp_path, as_csv(shops, ("name", "lat", "lon"))), into="shops")
            assert sql.column("SELECT id FROM shops ORDER BY name") == ids
