"""Pools of points. Each snapshot becomes a pool, and its points keep their numbers."""

from alembic import op

revision = "0005"
down_revision = "0004"

# A key has the types that its source has now, if they are PostgreSQL's own, and else text.
POOLS = """
WITH RECURSIVE types(oid, base, typmod) AS (
    SELECT oid, oid, -1 FROM pg_type WHERE typnamespace = 'pg_catalog'::regnamespace
    UNION ALL
    SELECT t.oid, base, greatest(t.typtypmod, typmod)
    FROM pg_type AS t JOIN types ON types.oid = t.typbasetype
), columns AS (
    SELECT format('%I.%I', nspname, relname) AS source, attname::text AS name,
           format_type(base, greatest(atttypmod, typmod)) AS type
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN types ON types.oid = atttypid
    WHERE format('%I.%I', nspname, relname) IN (SELECT spec ->> 'source' FROM kmeans_store.versions)
)
INSERT INTO kmeans_store.pools (analysis, pool, n_sorted, key_names, key_types)
SELECT analysis, pool, n_points, array_agg(key.name ORDER BY position),
       array_agg(coalesce(c.type, 'text') ORDER BY position)
FROM (SELECT DISTINCT ON (1, 2) analysis, pool, n_points,
             spec ->> 'source' AS source, spec ->> 'id' AS id
      FROM kmeans_store.versions ORDER BY 1, 2, version DESC) AS v
CROSS JOIN unnest(CASE WHEN (v.source, v.id) IN (SELECT source, name FROM columns) THEN ARRAY[id]
                       ELSE string_to_array(id, ',') END) WITH ORDINALITY AS key(name, position)
LEFT JOIN columns AS c ON (c.source, c.name) = (v.source, key.name)
GROUP BY 1, 2, 3"""


def upgrade() -> None:
    # Published rows refuse an UPDATE, so columns are filled as they are made.
    op.execute("""
        DROP FUNCTION IF EXISTS kmeans_store.index_points, kmeans_store.inform_planner CASCADE;
        DROP FUNCTION IF EXISTS kmeans_store.layer_source;
        ALTER TABLE kmeans_store.points RENAME snapshot TO pool;
        ALTER TABLE kmeans_store.points
            ADD block integer NOT NULL GENERATED ALWAYS AS (point / 32) STORED,
            ADD slot smallint NOT NULL GENERATED ALWAYS AS (mod(point, 32) + 1) STORED;
        ALTER TABLE kmeans_store.points ALTER block DROP EXPRESSION, ALTER slot DROP EXPRESSION;
        ALTER TABLE kmeans_store.versions
            ADD pool integer NOT NULL GENERATED ALWAYS AS (snapshot) STORED,
            ADD members bytea, ADD read_digest text;
        ALTER TABLE kmeans_store.versions ALTER pool DROP EXPRESSION;
        CREATE TABLE kmeans_store.pools (
            analysis text REFERENCES kmeans_store.analyses ON DELETE CASCADE, pool integer,
            n_sorted integer NOT NULL, key_names text[] NOT NULL, key_types text[] NOT NULL,
            n_indexed integer NOT NULL DEFAULT 0, compacted_at timestamptz,
            PRIMARY KEY (analysis, pool))""")
    op.get_bind().exec_driver_sql(POOLS, execution_options={"no_parameters": True})
    # A last block was filled up with cluster 0. Later points will have those places.
    op.execute("""
        DROP TRIGGER IF EXISTS immutable ON kmeans_store.labels;
        UPDATE kmeans_store.labels AS l
        SET cluster_id = cluster_id[1 : mod(n_points, 32)]
                         || array_fill(-2, ARRAY[32 - mod(n_points, 32)])
        FROM kmeans_store.versions AS v
        WHERE (l.analysis, l.version, l.block) = (v.analysis, v.version, n_points / 32)""")
