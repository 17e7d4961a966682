"""Capabilities, curves for each group, the sweep of eps, HDBSCAN, time and the verdict."""

from alembic import op

revision = "0004"
down_revision = "0003"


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
    add_density()
    op.execute("ALTER TABLE kmeans_store.versions ADD recommended text, ADD verdict text")


def add_density() -> None:
    op.execute("""
        DROP FUNCTION IF EXISTS kmeans_store.nearest_core;
        ALTER TABLE kmeans_store.points ADD time timestamp;
        ALTER TABLE kmeans_store.labels ADD strength float8[], ADD group_cluster_id integer[];
        ALTER TABLE kmeans_store.clusters ADD persistence float8, ADD birth_eps float8,
            ADD first_time timestamp, ADD last_time timestamp;
        CREATE TABLE kmeans_store.eps_candidates (
            analysis text, version integer, algorithm text, group_name text DEFAULT '', eps float8,
            min_points float8 NOT NULL, n_clusters integer NOT NULL, noise_share float8 NOT NULL,
            largest_share float8 NOT NULL, score float8 NOT NULL, chosen boolean NOT NULL,
            PRIMARY KEY (analysis, version, algorithm, group_name, eps),
            FOREIGN KEY (analysis, version, algorithm) REFERENCES kmeans_store.results
                ON DELETE CASCADE)""")
