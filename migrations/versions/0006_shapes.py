"""The lines and polygons of a version's rows."""

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    pass
