"""`load --update`: a table changes in place, or not at all."""

from datetime import date

import pytest

from kmeans_pg.errors import DataError, KMeansPGError
from kmeans_pg.workflows.load import refresh
from tests.station_lists import save

HEADER = "id,zip,staff,opened,lat,lon\n"
SHOPS = HEADER + "1,02134,3,2020-01-31,30,-97\n2,78701,4,,31,-97\n3,78702,5,,32,-97\n"
EDITED = HEADER + "2,78701,4,,31,-97\n3,78702,5,,32.5,-97\n4,78703,6,,33,-97\n"


@pytest.fixture
def update(db, tmp_path):
    def update(content, **options):
        report = db.load(save(tmp_path, content), into="shops", update=True, **options)
        return report.added, report.changed, report.unseen, report.removed

    return update


def test_rows_change_by_key_while_views_and_grants_stay(update, sql):
    assert update(SHOPS) == (3, 0, 0, 0)
    sql("CREATE VIEW mine AS TABLE shops; GRANT SELECT ON shops TO PUBLIC")
    untouched = """SELECT shops.xmin::text, relacl::text FROM shops, pg_class
                   WHERE id = 2 AND pg_class.oid = shops.tableoid"""
    before = sql(untouched)
    assert update(EDITED) == (1, 1, 1, 0)
    assert update(EDITED, sync=True) == (0, 0, 1, 1)
    assert sql.column("SELECT ST_Y(geom) FROM mine ORDER BY id") == [31, 32.5, 33]
    assert sql(untouched) == before


def test_columns_are_added_kept_and_widened(update, sql):
    update(SHOPS)
    update("id,zip,staff,kind,lat,lon\n1,1.50,2.5,cafe,30,-97\n")
    first = sql("SELECT zip, staff, opened, kind FROM shops WHERE id = 1")
    assert first == [("1.50", 2.5, date(2020, 1, 31), "cafe")]
    update('id,wkt\n5,"MULTIPOINT(0 0,1000 0)"\n', srid=3857)
    far = sql("SELECT ST_NumGeometries(geom) AS n, ST_XMax(geom) AS x FROM shops WHERE id = 5")
    assert far == [(2, pytest.approx(0.008983, abs=1e-6))]


def test_a_file_that_does_not_fit_changes_nothing(update, sql):
    update(SHOPS)
    sql("CREATE VIEW mine AS TABLE shops")
    before = sql("TABLE shops")
    for content, options, cause in [
        (EDITED.replace(",6,", ",6.5,"), {}, '"staff".*double precision.*view mine'),
        (EDITED.replace(",6,", ",six,"), {}, '"staff" holds bigint'),
        (EDITED.replace(",6,", ",6,01/02/2024"), {}, '"opened" holds date'),
        (EDITED.replace(",33,", ",north,"), {}, "line 4"),
        (EDITED, {"id": "zip"}, 'key of public.shops is "id"'),
        (EDITED, {"srid": 0}, "SRID 4326"),
        (HEADER + "9,1,1,,1,1\n", {"sync": True}, "3 of the 3 rows.*--yes"),
    ]:
        with pytest.raises(KMeansPGError, match=cause):
            update(content, **options)
    assert sql("TABLE shops") == before


def test_generated_ids_follow_edits_only_in_a_whole_file(db, update, sql, tmp_path):
    update("name,lat,lon\na,1,1\nb,2,2\nc,3,3\n")
    whole = save(tmp_path, "name,lat,lon\nd,4,4\nC,3,3\nb,2,2\n")
    assert refresh(db.engine, whole, "shops").changed == 1
    assert update("name,lat,lon\nlater,2,2\nd,4,4\n") == (1, 0, 2, 0)
    assert dict(sql("SELECT name, id FROM shops")) == {"b": 2, "C": 3, "d": 4, "later": 5}
    sql("DROP TABLE shops")
    update("name,lat,lon\nC,3,3\n")
    assert sql.value("SELECT id FROM shops") == 3


def test_a_table_of_another_layout_is_refused(update, sql):
    sql("CREATE TABLE shops (id int, geom geometry)")
    with pytest.raises(DataError, match="primary key"):
        update(SHOPS)
