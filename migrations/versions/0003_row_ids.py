"""The record of the ids that `load --into` generates."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "row_ids",
        sa.Column("table_name", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, primary_key=True, server_default=sa.text("CURRENT_USER")),
        sa.Column(
            "loaded_at",
            sa.DateTime(timezone=True),
            nullable=False,
            server_default=sa.text("clock_timestamp()"),
        ),
        sa.Column("last_id", sa.BigInteger, nullable=False),
        sa.Column("columns", sa.ARRAY(sa.Text), nullable=False),
        sa.Column("fingerprints", sa.LargeBinary, nullable=False),
        schema="kmeans_store",
    )
    # Hashes do not compress.
    op.execute("ALTER TABLE kmeans_store.row_ids ALTER fingerprints SET STORAGE EXTERNAL")
