"""The tables as they are today. A test checks that the migrations add up to this package.

`kmeans_store` is private: the views and functions in sql/ are its face. Geometry is declared in the
other modules, since a run moves it as bytes and GeoAlchemy2 would be a tenth of its time.
"""

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB, OID

from kmeans_pg.records import PROFILE_NUMBERS
from kmeans_pg.store.tables.parts import (
    belongs_to,
    key,
    metadata,
    of_group,
    of_result,
    of_version,
    required,
)

analyses = Table(
    "analyses",
    metadata,
    key("analysis", Text),
    required("owner", Text, "CURRENT_USER"),
    required("current_version", Integer),
    required("last_version", Integer),
    required("next_cluster_ids", JSONB),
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
    key("version"),
    required("created_at", DateTime(timezone=True), "clock_timestamp()"),
    required("n_points", Integer),
    required("n_skipped", Integer),
    required("srid", Integer),
    required("spec", JSONB),
    required("options", JSONB),
    required("settings", JSONB),
    required("frame", JSONB),
    required("software", JSONB),
    required("notes", ARRAY(Text)),
    Column("previous", Integer),
    Column("parent", Integer),
    required("snapshot", Integer),
    required("digest", Text),
    Column("recommended", Text),
    Column("verdict", Text),
    required("pool", Integer),
    Column("members", LargeBinary),  # See layout.py.
    Column("read_digest", Text),  # Of the rows as they were read, in any order.
)
pools = Table(
    "pools",
    metadata,
    key("analysis", Text),
    key("pool"),  # The version that began it.
    required("n_sorted", Integer),  # The points that it began with.
    required("key_names", ARRAY(Text)),
    required("key_types", ARRAY(Text)),
    required("n_indexed", Integer, "0"),  # All its points, once one of its versions is current.
    Column("compacted_at", DateTime(timezone=True)),  # Setting it has a trigger do that.
    belongs_to("analyses", "analysis"),
)
pins = Table(
    "pins",
    metadata,
    key("analysis", Text),
    key("version"),
    ForeignKeyConstraint(["analysis", "version"], ["versions.analysis", "versions.version"]),
)
# Versions that were never accepted. One waits until it is overtaken by a later current version.
holds = of_version("holds", required("share", Double), required("overtaken", Boolean, "false"))
grants = Table(
    "grants",
    metadata,
    key("analysis", Text),
    key("role", Text),
    required("may_run", Boolean),
    belongs_to("analyses", "analysis"),
)
names = Table(
    "names",
    metadata,
    key("analysis", Text),
    key("algorithm", Text),
    key("cluster_id"),
    required("name", Text),
    belongs_to("analyses", "analysis"),
)
schedules = Table(
    "schedules",
    metadata,
    key("analysis", Text),
    required("cron", Text),
    required("timezone", Text),
    Column("keep", Integer),
    required("reload", Boolean),
    required("paused", Boolean),
    required("next_run", DateTime(timezone=True)),
    Column("hold_above", Double),
    belongs_to("analyses", "analysis"),
)
jobs = Table(
    "jobs",
    metadata,
    Column("id", BigInteger, Identity(always=True), primary_key=True),
    required("analysis", Text),
    Column("spec", JSONB(none_as_null=True)),
    required("fresh", Boolean, "false"),
    required("settings", JSONB, "'{}'"),
    required("scheduled", Boolean, "false"),
    required("submitted_by", Text, "CURRENT_USER"),
    required("submitter", OID, "to_regrole(quote_ident(CURRENT_USER))"),  # Names can be reused.
    required("run_as", Text),
    required("state", Text, "'queued'"),
    required("attempts", Integer, "0"),
    required("failures", Integer, "0"),
    required("submitted_at", DateTime(timezone=True), "clock_timestamp()"),
    required("run_at", DateTime(timezone=True), "clock_timestamp()"),
    Column("started_at", DateTime(timezone=True)),
    Column("finished_at", DateTime(timezone=True)),
    Column("worker", Text),
    Column("progress", Text),
    Column("error", Text),
    Column("version", Integer),
    required("awaited", Boolean, "false"),  # By CALL kmeans.run, so a failure is not retried.
    Column("summary", Text),
    Column("changes", JSONB(none_as_null=True)),
    CheckConstraint(
        "state IN ('queued', 'running', 'done', 'held', 'unchanged', 'failed', 'cancelled')",
        name="state",
    ),
    CheckConstraint("(finished_at IS NULL) = (state IN ('queued', 'running'))", name="finished"),
    Index("jobs_of_analysis", "analysis", "id"),
    Index("jobs_unfinished", "analysis", "id", postgresql_where=text("finished_at IS NULL")),
)
options = Table(  # A copy of the declarations in Python, for SQL to check a spec by.
    "options",
    metadata,
    key("name", Text),
    required("takes", Text),
    Column("default_value", JSONB(none_as_null=True)),
    required("help", Text),
)
row_ids = Table(
    "row_ids",
    metadata,
    key("table_name", Text),
    Column("owner", Text, primary_key=True, server_default=text("CURRENT_USER")),
    required("loaded_at", DateTime(timezone=True), "clock_timestamp()"),
    required("last_id", BigInteger),
    required("columns", ARRAY(Text)),
    required("fingerprints", LargeBinary),
)
layer_kinds = Table(
    "layer_kinds",
    metadata,
    key("kind", Text),
    *(required(name, Text) for name in ("geometry_type", "summary", "query", "condition")),
)
layers = Table(
    "layers",
    metadata,
    *(key(name, Text) for name in ("analysis", "algorithm", "kind")),
    required("name", Text),
    required("srid", Integer),
    Column("geometry_type", Text),  # NULL if it is that of its kind.
    belongs_to("analyses", "analysis"),
)
skipped = of_version("skipped", key("reason", Text), required("source_ids", ARRAY(Text)))
results = of_version("results", key("algorithm", Text), required("capabilities", ARRAY(Text)))

# This and `points` have a partition for each analysis, and no foreign key: one would make
# writing ten times as slow. Triggers in sql/ keep them in step with `versions`.
labels = Table(
    "labels",
    metadata,
    key("analysis", Text),
    key("version"),
    key("block"),
    key("algorithm", Text),
    required("cluster_id", ARRAY(Integer)),
    Column("distance", ARRAY(Double)),
    Column("silhouette", ARRAY(Double)),
    Column("core", ARRAY(Boolean)),
    Column("confidence", ARRAY(Double)),
    Column("previous_cluster_id", ARRAY(Integer)),  # NULL if no point of the block changed.
    Column("strength", ARRAY(Double)),
    Column("group_cluster_id", ARRAY(Integer)),
    Column("stands_alone", ARRAY(Boolean)),
    postgresql_partition_by="LIST (analysis)",
)

clusters = of_result(
    "clusters",
    key("cluster_id"),
    required("position", Integer),  # Among the fit's centroids: the first wins a tie.
    Column("name", Text),
    Column("group_name", Text),
    required("size", Integer),
    required("weight", Double),
    required("radius", Double),
    required("wcss", Double),
    Column("silhouette", Double),
    Column("jaccard", Double),
    Column("drift", Double),
    required("color", Text),
    required("center", ARRAY(Double)),
    Column("features", ARRAY(Double)),
    Column("persistence", Double),
    Column("birth_eps", Double),  # A straight distance between coordinates.
    Column("first_time", DateTime),
    Column("last_time", DateTime),
    Column("price", Double),
)
history = of_result(
    "history",
    key("iteration"),
    required("step", Text),
    required("cluster_id", ARRAY(Integer)),
    required("size", ARRAY(Integer)),
    required("wcss", ARRAY(Double)),
    required("shift", ARRAY(Double)),
    required("x", ARRAY(Double)),
    required("y", ARRAY(Double)),
    Column("features", ARRAY(Double)),
)
profiles = of_result(
    "profiles",
    key("position"),  # Of the column. The arrays have an entry for each cluster and category.
    required("column_name", Text),
    required("kind", Text),
    required("cluster_id", ARRAY(Integer)),
    required("group_name", ARRAY(Text)),
    required("size", ARRAY(Integer)),
    Column("category", ARRAY(Text)),
    *(Column(name, ARRAY(Double)) for name in PROFILE_NUMBERS),
)
metrics = of_result("metrics", key("name", Text), Column("value", Double))
groups = of_result(
    "groups",
    key("group_name", Text),  # Empty for the rows that have NULL.
    required("resolved", JSONB),
    required("metrics", JSONB),
)
candidates = of_result(
    "candidates",
    of_group(),
    key("k"),
    required("wcss", Double),
    Column("silhouette", Double),
    Column("gap", Double),
    Column("gap_se", Double),
    required("chosen", Boolean),
    required("picked_by", ARRAY(Text)),
)
k_distances = of_result(
    "k_distances", of_group(), required("share", ARRAY(Double)), required("distance", ARRAY(Double))
)
eps_candidates = of_result(
    "eps_candidates",
    of_group(),
    key("eps", Double),
    required("n_clusters", Integer),
    *(required(name, Double) for name in ("min_points", "noise_share", "largest_share", "score")),
    required("chosen", Boolean),
)
agreements = of_result(
    "agreements",
    key("other_algorithm", Text),
    Column("adjusted_rand", Double),
    Column("mutual_information", Double),
    required("cluster_id", ARRAY(Integer)),
    required("other_cluster_id", ARRAY(Integer)),
    required("n_points", ARRAY(Integer)),
)
