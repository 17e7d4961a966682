"""The report, the QGIS project and exports."""
