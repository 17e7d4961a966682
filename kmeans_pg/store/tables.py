"""The tables as they are today. A test checks that the migrations add up to this.

`ghcnd` is public. `kmeans_store` is not: the views and functions in sql/ are its face.
"""

from typing import Any

from geoalchemy2 import Geometry
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

metadata = MetaData(schema="kmeans_store")

BLOCK = 32  # Points in a row of `labels`. sql/ has the same number.


def _key(name: str, kind: Any = Integer) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=text(default) if default else None)


def _shape(name: str, nullable: bool = True) -> Column[Any]:
    return Column(name, Geometry(None, spatial_index=False, nullable=nullable))


def _belongs_to(parent: str, *names: str) -> ForeignKeyConstraint:
    return ForeignKeyConstraint(names, [f"{parent}.{name}" for name in names], ondelete="CASCADE")


def _of_version(name: str, *columns: Any) -> Table:
    keys = _key("analysis", Text), _key("version")
    return Table(name, metadata, *keys, *columns, _belongs_to("versions", "analysis", "version"))


def _of_result(name: str, *columns: Any) -> Table:
    keys = _key("analysis", Text), _key("version"), _key("algorithm", Text)
    return Table(name, metadata, *keys, *columns, _belongs_to("results", *(k.name for k in keys)))


stations = Table(
    "stations",
    metadata,
    _key("id", Text(collation="C")),
    Column("name", Text),
    Column("state", Text),
    Column("country", Text),
    Column("elevation", Double),
    _required("gsn", Boolean, "false"),
    Column("hcn_crn", Text),
    Column("wmo_id", Text),
    Column("geom", Geometry("POINT", 4326, spatial_index=False, nullable=False)),
    schema="ghcnd",
)
inventory = Table(
    "inventory",
    metadata,
    _key("id", Text(collation="C")),
    _key("element", Text(collation="C")),
    _required("first_year", SmallInteger),
    _required("last_year", SmallInteger),
    schema="ghcnd",
)
countries = Table(
    "countries", metadata, _key("code", Text), _required("name", Text), schema="ghcnd"
)
states = Table("states", metadata, _key("code", Text), _required("name", Text), schema="ghcnd")

analyses = Table(
    "analyses",
    metadata,
    _key("analysis", Text),
    _required("owner", Text, "CURRENT_USER"),
    _required("current_version", Integer),
    _required("last_version", Integer),
    _required("next_cluster_ids", JSONB),
    CheckConstraint("analysis ~ '^[a-z_][a-z0-9_]{0,29}$'", name="analysis_name"),
    ForeignKeyConstraint(
        ["analysis", "current_version"],
        ["versions.analysis", "versions.version"],
        name="current_version_exists",
        deferrable=True,
        initially="DEFERRED",
        use_alter=True,
    ),
)
versions = Table(
    "versions",
    metadata,
    Column("analysis", Text, ForeignKey("analyses.analysis", ondelete="CASCADE"), primary_key=True),
    _key("version"),
    _required("created_at", DateTime(timezone=True), "clock_timestamp()"),
    _required("n_points", Integer),
    _required("n_skipped", Integer),
    _required("srid", Integer),
    _required("spec", JSONB),
    _required("options", JSONB),
    _required("settings", JSONB),
    _required("frame", JSONB),
    _required("software", JSONB),
    _required("notes", ARRAY(Text)),
    Column("previous", Integer),
    Column("parent", Integer),
    _required("snapshot", Integer),
    _required("digest", Text),
)
pins = Table(
    "pins",
    metadata,
    _key("analysis", Text),
    _key("version"),
    ForeignKeyConstraint(["analysis", "version"], ["versions.analysis", "versions.version"]),
)
grants = Table(
    "grants",
    metadata,
    _key("analysis", Text),
    _key("role", Text),
    _required("may_run", Boolean),
    _belongs_to("analyses", "analysis"),
)
schedules = Table(
    "schedules",
    metadata,
    _key("analysis", Text),
    _required("cron", Text),
    _required("timezone", Text),
    Column("keep", Integer),
    _required("reload", Boolean),
    _required("paused", Boolean),
    _required("next_run", DateTime(timezone=True)),
    _belongs_to("analyses", "analysis"),
)
jobs = Table(
    "jobs",
    metadata,
    Column("id", BigInteger, Identity(always=True), primary_key=True),
    _required("analysis", Text),
    Column("spec", JSONB(none_as_null=True)),
    _required("fresh", Boolean, "false"),
    _required("settings", JSONB, "'{}'"),
    _required("scheduled", Boolean, "false"),
    _required("submitted_by", Text, "CURRENT_USER"),
    _required("run_as", Text),
    _required("state", Text, "'queued'"),
    _required("attempts", Integer, "0"),
    _required("failures", Integer, "0"),
    _required("submitted_at", DateTime(timezone=True), "clock_timestamp()"),
    _required("run_at", DateTime(timezone=True), "clock_timestamp()"),
    Column("started_at", DateTime(timezone=True)),
    Column("finished_at", DateTime(timezone=True)),
    Column("worker", Text),
    Column("progress", Text),
    Column("error", Text),
    Column("version", Integer),
    CheckConstraint(
        "state IN ('queued', 'running', 'done', 'unchanged', 'failed', 'cancelled')", name="state"
    ),
    CheckConstraint("(finished_at IS NULL) = (state IN ('queued', 'running'))", name="finished"),
    Index("jobs_unfinished", "analysis", "id", postgresql_where=text("finished_at IS NULL")),
)
workers = Table(
    "workers",
    metadata,
    _key("name", Text),
    _required("role", Text, "CURRENT_USER"),
    _required("seen_at", DateTime(timezone=True)),
)
layer_kinds = Table(
    "layer_kinds",
    metadata,
    _key("kind", Text),
    *(_required(name, Text) for name in ("geometry_type", "summary", "query", "condition")),
)
layers = Table(
    "layers",
    metadata,
    *(_key(name, Text) for name in ("analysis", "algorithm", "kind")),
    _required("name", Text),
    _required("srid", Integer),
    _belongs_to("analyses", "analysis"),
)
skipped = _of_version("skipped", _key("reason", Text), _required("source_ids", ARRAY(Text)))
results = _of_version("results", _key("algorithm", Text))

# The two big tables have a partition for each analysis, and no foreign key: one would make
# writing ten times as slow. Triggers in sql/ keep them in step with `versions`.
points = Table(
    "points",
    metadata,
    _required("snapshot", Integer),
    _required("point", Integer),
    _required("analysis", Text),
    _required("source_id", Text),
    _shape("geom", nullable=False),
    Column("label", Text),
    Column("weight", Double),
    Column("features", ARRAY(Double)),
    postgresql_partition_by="LIST (analysis)",
)
labels = Table(
    "labels",
    metadata,
    _key("analysis", Text),
    _key("version"),
    _key("block"),
    _key("algorithm", Text),
    _required("cluster_id", ARRAY(Integer)),
    _required("distance", ARRAY(Double)),
    _required("silhouette", ARRAY(Double)),
    Column("core", ARRAY(Boolean)),
    Column("confidence", ARRAY(Double)),
    Column("previous_cluster_id", ARRAY(Integer)),
    postgresql_partition_by="LIST (analysis)",
)

clusters = _of_result(
    "clusters",
    _key("cluster_id"),
    _required("position", Integer),  # Among the fit's centroids: the first wins a tie.
    Column("name", Text),
    Column("group_name", Text),
    _required("size", Integer),
    _required("weight", Double),
    _required("radius", Double),
    _required("wcss", Double),
    Column("silhouette", Double),
    Column("jaccard", Double),
    Column("drift", Double),
    _required("color", Text),
    _required("center", ARRAY(Double)),
    Column("features", ARRAY(Double)),
    _shape("geom", nullable=False),
    _shape("outline"),
    _shape("territory"),
    _shape("path"),
)
history = _of_result(
    "history",
    _key("iteration"),
    _required("step", Text),
    _required("cluster_id", ARRAY(Integer)),
    _required("size", ARRAY(Integer)),
    _required("wcss", ARRAY(Double)),
    _required("shift", ARRAY(Double)),
    _required("x", ARRAY(Double)),
    _required("y", ARRAY(Double)),
    Column("features", ARRAY(Double)),
)
metrics = _of_result("metrics", _key("name", Text), Column("value", Double))
groups = _of_result(
    "groups",
    _key("group_name", Text),  # Empty for the rows that have NULL.
    _required("resolved", JSONB),
    _required("metrics", JSONB),
)
candidates = _of_result(
    "candidates",
    _key("k"),
    _required("wcss", Double),
    Column("silhouette", Double),
    Column("gap", Double),
    Column("gap_se", Double),
    _required("chosen", Boolean),
    _required("picked_by", ARRAY(Text)),
)
k_distances = _of_result(
    "k_distances", _required("share", ARRAY(Double)), _required("distance", ARRAY(Double))
)
agreements = _of_result(
    "agreements",
    _key("other_algorithm", Text),
    Column("adjusted_rand", Double),
    Column("mutual_information", Double),
    _required("cluster_id", ARRAY(Integer)),
    _required("other_cluster_id", ARRAY(Integer)),
    _required("n_points", ARRAY(Integer)),
)


# Daily records. Their summaries stand apart, so that reading those skips the days.


def _of_year(name: str, *columns: Any) -> Table:
    keys = (
        *(_key(key, Text(collation="C")) for key in ("id", "element")),
        _key("year", SmallInteger),
    )
    return Table(name, metadata, *keys, *columns, schema="ghcnd")


def _doubles(*names: str) -> list[Column[Any]]:
    return [Column(name, Double) for name in names]


daily_years = _of_year("daily_years", _required("days", ARRAY(SmallInteger)))
yearly = _of_year(
    "yearly",
    _required("n_days", SmallInteger),
    _required("n_presumed", SmallInteger),
    _required("complete", Boolean),
    Column("maximum_on", Date),
    *_doubles("maximum", "mean", "cosine", "sine"),
)
normals = Table(
    "normals",
    metadata,
    _key("id", Text(collation="C")),
    _required("rain_years", Integer),
    Column("first_year", SmallInteger),
    Column("last_year", SmallInteger),
    *_doubles("annual_rain", "wettest_day", "seasonality", "season_cos", "season_sin"),
    _required("temperature_years", Integer),
    *_doubles("temperature", "daily_range", "annual_range"),
    schema="ghcnd",
)

# Regional frequency analysis.
regions = _of_result(
    "regions",
    _key("cluster_id"),
    _required("created_at", DateTime(timezone=True), "now()"),
    _required("verdict", Text),
    *(_required(name, Integer) for name in ("n_stations", "n_left_out", "n_years")),
    *_doubles("t", "t3", "t4", "h1", "h2", "h3", "correlation"),
    Column("distribution", Text),
)
region_fits = _of_result(
    "region_fits",
    _key("cluster_id"),
    _key("distribution", Text),
    *_doubles("z", "t4", "location", "scale", "shape"),
)
growth_curves = _of_result(
    "growth_curves",
    _key("cluster_id"),
    _key("return_period"),
    *_doubles("growth", "lower", "upper"),
)
region_stations = _of_result(
    "region_stations",
    _key("station"),
    *(_required(name, Text) for name in ("source_id", "label")),
    *(_required(name, Integer) for name in ("cluster_id", "n_years")),
    *_doubles("mean", "t", "t3", "t4", "discordancy"),
    Column("discordant", Boolean),
    _shape("geom", nullable=False),
)
return_levels = _of_result(
    "return_levels", _key("station"), _key("return_period"), *_doubles("rain", "lower", "upper")
)
