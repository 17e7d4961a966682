"""Profiles of clusters, and their names."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE kmeans_store.names (
            analysis text REFERENCES kmeans_store.analyses ON DELETE CASCADE,
            algorithm text, cluster_id integer, name text NOT NULL,
            PRIMARY KEY (analysis, algorithm, cluster_id))""")
