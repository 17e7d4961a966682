"""QGIS projects and styles, written as the XML that QGIS 3.22 and later read."""
