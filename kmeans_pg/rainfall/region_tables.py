"""The results of regional frequency analysis."""

from sqlalchemy import Boolean, Column, DateTime, Integer, Text

from kmeans_pg.store.tables.parts import doubles, key, of_result, required
from kmeans_pg.store.tables.shapes import shape

regions = of_result(
    "regions",
    key("cluster_id"),
    required("created_at", DateTime(timezone=True), "now()"),
    required("verdict", Text),
    *(required(name, Integer) for name in ("n_stations", "n_left_out", "n_years")),
    *doubles("t", "t3", "t4", "h1", "h2", "h3", "correlation"),
    Column("distribution", Text),
)
region_fits = of_result(
    "region_fits",
    key("cluster_id"),
    key("distribution", Text),
    *doubles("z", "t4", "location", "scale", "shape"),
)
growth_curves = of_result(
    "growth_curves", key("cluster_id"), key("return_period"), *doubles("growth", "lower", "upper")
)
region_stations = of_result(
    "region_stations",
    key("station"),
    *(required(name, Text) for name in ("source_id", "label")),
    *(required(name, Integer) for name in ("cluster_id", "n_years")),
    *doubles("mean", "t", "t3", "t4", "discordancy"),
    Column("discordant", Boolean),
    shape("geom", nullable=False),
)
return_levels = of_result(
    "return_levels", key("station"), key("return_period"), *doubles("rain", "lower", "upper")
)
