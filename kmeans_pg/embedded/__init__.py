"""A local PostGIS that needs neither root nor Docker."""
