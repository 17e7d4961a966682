"""An extension for hydrologists: GHCN's daily records, and regional frequency analysis.

Clustering does not depend on it. pyproject.toml lists the modules that call it.
"""
