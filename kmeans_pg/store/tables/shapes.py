"""A version's geometries."""

from typing import Any

from geoalchemy2 import Geometry
from sqlalchemy import (
    ARRAY,
    BigInteger,
    Column,
    DateTime,
    Double,
    Integer,
    SmallInteger,
    Table,
    Text,
)

from kmeans_pg.store.tables import clusters
from kmeans_pg.store.tables.parts import metadata, required

__all__ = ["clusters", "points", "shape"]


def shape(name: str, nullable: bool = True) -> Column[Any]:
    return Column(name, Geometry(None, spatial_index=False, nullable=nullable))


points = Table(
    "points",
    metadata,
    required("pool", Integer),
    required("point", Integer),
    required("analysis", Text),
    required("source_id", Text),
    shape("geom", nullable=False),
    Column("label", Text),
    Column("weight", Double),
    Column("features", ARRAY(Double)),
    Column("time", DateTime),
    required("block", Integer),
    required("slot", SmallInteger),
    shape("shape"),  # NULL in a pool of points alone.
    Column("shape_hash", BigInteger),
    postgresql_partition_by="LIST (analysis)",
)

clusters.append_column(shape("geom", nullable=False))
for name in ("outline", "territory", "path", "zone"):
    clusters.append_column(shape(name))
