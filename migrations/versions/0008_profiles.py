"""Profiles of clusters, and their names."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE kmeans_store.names (
            analysis text REFERENCES kmeans_store.analyses ON DELETE CASCADE,
            algorithm text, cluster_id integer, name text NOT NULL,
            PRIMARY KEY (analysis, algorithm, cluster_id));
        CREATE TABLE kmeans_store.profiles (
            analysis text, version integer, algorithm text, position integer,
            column_name text NOT NULL, kind text NOT NULL, cluster_id integer[] NOT NULL,
            group_name text[] NOT NULL, size integer[] NOT NULL, category text[],
            difference float8[], share float8[], overall_share float8[],
            mean float8[], overall_mean float8[], sd float8[], overall_sd float8[],
            q1 float8[], overall_q1 float8[], median float8[], overall_median float8[],
            q3 float8[], overall_q3 float8[],
            PRIMARY KEY (analysis, version, algorithm, position),
            FOREIGN KEY (analysis, version, algorithm) REFERENCES kmeans_store.results
                ON DELETE CASCADE)""")
