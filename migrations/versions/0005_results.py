"""Each result's capabilities, and curves for each group."""

from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    # Published rows refuse an UPDATE, so the column is filled as it is made.
    op.execute("""
        ALTER TABLE kmeans_store.results ADD capabilities text[] NOT NULL GENERATED ALWAYS AS (
            CASE algorithm WHEN 'kmeans' THEN ARRAY['centroids', 'history', 'territories']
                           WHEN 'dbscan' THEN ARRAY['noise', 'core_points']
                           ELSE ARRAY['noise'] END) STORED;
        ALTER TABLE kmeans_store.results ALTER capabilities DROP EXPRESSION""")
    for table, key in (("candidates", "group_name, k"), ("k_distances", "group_name")):
        op.execute(f"""
            ALTER TABLE kmeans_store.{table} ADD group_name text NOT NULL DEFAULT '',
                DROP CONSTRAINT {table}_pkey,
                ADD PRIMARY KEY (analysis, version, algorithm, {key})""")
