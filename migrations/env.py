"""Alembic's entry point. `kmeans-pg init` hands it an open transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"], version_table_schema="kmeans_store"
)
context.run_migrations()
