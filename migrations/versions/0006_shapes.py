"""The lines and polygons of a version's rows."""

from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("""
        ALTER TABLE kmeans_store.points ADD shape geometry, ADD shape_hash bigint;
        ALTER TABLE kmeans_store.labels ADD stands_alone boolean[];
        ALTER TABLE kmeans_store.clusters ADD zone geometry;
        ALTER TABLE kmeans_store.layers ADD geometry_type text""")
