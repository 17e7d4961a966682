"""Jobs that a caller waits for, their summaries, and versions that wait to be accepted."""

from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE kmeans_store.options (
            name text PRIMARY KEY, takes text NOT NULL, default_value jsonb, help text NOT NULL);
        CREATE TABLE kmeans_store.holds (
            analysis text, version integer, share float8 NOT NULL,
            overtaken boolean NOT NULL DEFAULT false, PRIMARY KEY (analysis, version),
            FOREIGN KEY (analysis, version) REFERENCES kmeans_store.versions ON DELETE CASCADE);
        ALTER TABLE kmeans_store.schedules ADD hold_above float8;
        ALTER TABLE kmeans_store.jobs
            ADD awaited boolean NOT NULL DEFAULT false, ADD summary text, ADD changes jsonb,
            DROP CONSTRAINT state,
            ADD CONSTRAINT state CHECK (state IN (
                'queued', 'running', 'done', 'held', 'unchanged', 'failed', 'cancelled'))""")
    # Users' views may depend on this function, so it lets go of the table. sql/ then defines it.
    op.execute("""
        CREATE OR REPLACE FUNCTION kmeans_store.living_workers() RETURNS SETOF text
        LANGUAGE sql AS 'SELECT NULL::text WHERE false';
        DROP TABLE kmeans_store.workers""")
