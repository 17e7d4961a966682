"""Regional frequency analysis by L-moments."""

from kmeans_pg.rainfall.frequency.region import RegionalFrequency, regional_frequency

__all__ = ["RegionalFrequency", "regional_frequency"]
