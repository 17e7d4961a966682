"""The prices with which clusters keep to their limits."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE kmeans_store.clusters ADD price float8;
        DROP FUNCTION IF EXISTS kmeans_store.nearest_centroid""")
