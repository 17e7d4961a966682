"""A year's largest multi-day total. It is NULL until the station's records are loaded again."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("yearly", sa.Column("multiday_total", sa.Double), schema="ghcnd")
