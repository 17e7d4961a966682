"""The public tables of NOAA's data."""

from typing import Any

from geoalchemy2 import Geometry
from sqlalchemy import ARRAY, Boolean, Column, Date, Double, Integer, SmallInteger, Table, Text

from kmeans_pg.store.tables.parts import doubles, key, metadata, required

stations = Table(
    "stations",
    metadata,
    key("id", Text(collation="C")),
    Column("name", Text),
    Column("state", Text),
    Column("country", Text),
    Column("elevation", Double),
    required("gsn", Boolean, "false"),
    Column("hcn_crn", Text),
    Column("wmo_id", Text),
    Column("geom", Geometry("POINT", 4326, spatial_index=False, nullable=False)),
    schema="ghcnd",
)
inventory = Table(
    "inventory",
    metadata,
    key("id", Text(collation="C")),
    key("element", Text(collation="C")),
    required("first_year", SmallInteger),
    required("last_year", SmallInteger),
    schema="ghcnd",
)
countries = Table("countries", metadata, key("code", Text), required("name", Text), schema="ghcnd")
states = Table("states", metadata, key("code", Text), required("name", Text), schema="ghcnd")


# Daily records. Their summaries have their own table, so that reading those skips the days.


def _of_year(name: str, *columns: Any) -> Table:
    keys = (
        *(key(column, Text(collation="C")) for column in ("id", "element")),
        key("year", SmallInteger),
    )
    return Table(name, metadata, *keys, *columns, schema="ghcnd")


daily_years = _of_year("daily_years", required("days", ARRAY(SmallInteger)))
yearly = _of_year(
    "yearly",
    required("n_days", SmallInteger),
    required("n_presumed", SmallInteger),
    required("complete", Boolean),
    Column("maximum_on", Date),
    *doubles("maximum", "mean", "cosine", "sine", "multiday_total"),
)
normals = Table(
    "normals",
    metadata,
    key("id", Text(collation="C")),
    required("rain_years", Integer),
    Column("first_year", SmallInteger),
    Column("last_year", SmallInteger),
    *doubles("annual_rain", "wettest_day", "seasonality", "season_cos", "season_sin"),
    required("temperature_years", Integer),
    *doubles("temperature", "daily_range", "annual_range"),
    schema="ghcnd",
)
