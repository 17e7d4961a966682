"""From locations and attributes to the coordinates that are clustered."""
