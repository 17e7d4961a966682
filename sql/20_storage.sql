-- What guards stored versions.
--
-- Clients write plain rows, under row security. Whatever needs the schema owner's rights follows
-- from that in a SECURITY DEFINER trigger, so no function has to ask who called it.

-- Published rows never change. Pruning and dropping say so with `SET LOCAL kmeans.deleting = on`.
CREATE OR REPLACE FUNCTION kmeans_store.refuse_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('kmeans.deleting', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'Published versions never change, so % is refused', TG_OP USING
        ERRCODE = 'integrity_constraint_violation',
        HINT = 'Make a new version with kmeans-pg run, or remove old ones with kmeans-pg prune.';
END $$;

CREATE OR REPLACE PROCEDURE kmeans_store.make_immutable(relation regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER immutable BEFORE UPDATE OR DELETE OR TRUNCATE ON %s
                    EXECUTE FUNCTION kmeans_store.refuse_change()', relation);
END $$;

-- Leaves a table to its owner alone, whatever ALTER DEFAULT PRIVILEGES has handed out.
CREATE OR REPLACE PROCEDURE kmeans_store.make_private(relation regclass)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    others CONSTANT text := (
        SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
        FROM pg_class, aclexplode(relacl) WHERE oid = relation AND grantee <> relowner);
BEGIN
    IF others IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', relation, others);
    END IF;
END $$;

-- The tables that hold versions: those keyed by one, and the points that versions share.
CREATE OR REPLACE FUNCTION kmeans_store.published_tables() RETURNS SETOF regclass
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT oid FROM pg_class
    WHERE relnamespace = 'kmeans_store'::regnamespace AND relkind IN ('r', 'p')
      AND NOT relispartition AND relname NOT IN ('pins', 'holds', 'jobs')
      AND (relname = 'points' OR EXISTS (SELECT FROM pg_attribute
                                         WHERE attrelid = pg_class.oid AND attname = 'version'));
END;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT kmeans_store.published_tables() LOOP
        CALL kmeans_store.make_immutable(relation);
    END LOOP;
END $$;

-- Row estimates would let EXPLAIN reveal the values in a table's statistics, so only these columns
-- have any.
CREATE OR REPLACE PROCEDURE kmeans_store.limit_statistics(relation regclass, VARIADIC kept name[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changes CONSTANT text := (
        SELECT string_agg(format('ALTER %I SET STATISTICS 0', attname), ', ') FROM pg_attribute
        WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attname <> ALL (kept));
BEGIN
    IF changes IS NOT NULL THEN
        EXECUTE format('ALTER TABLE ONLY %s %s', relation, changes);
    END IF;
END $$;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT kmeans_store.published_tables() EXCEPT SELECT 'kmeans_store.points' LOOP
        CALL kmeans_store.limit_statistics(relation, 'analysis', 'version', 'algorithm', 'cluster_id');
    END LOOP;
END $$;

-- An analysis's own part of `points` or `labels`.
CREATE OR REPLACE FUNCTION kmeans_store.part(analysis text, parent text) RETURNS text
LANGUAGE sql STABLE RETURN format('kmeans_store.%I', analysis || '_' || parent);

-- SQL text with PostGIS's schema before its names. Others may be able to create functions in that
-- schema, so it is never on the search path of what runs with the owner's rights.
CREATE OR REPLACE FUNCTION kmeans_store.qualified(query text) RETURNS text
LANGUAGE sql STABLE RETURN (
    SELECT replace(replace(query, 'ST_', format('%I.ST_', nspname)),
                   '::geometry', format('::%I.geometry', nspname))
    FROM pg_extension JOIN pg_namespace AS n ON n.oid = extnamespace WHERE extname = 'postgis');

-- A point's geometry with its type spelled out, as QGIS needs it. The index is on this expression.
CREATE OR REPLACE FUNCTION kmeans_store.typed_point(srid integer) RETURNS text
LANGUAGE sql STABLE
RETURN kmeans_store.qualified(format('ST_SetSRID(geom, %1$s)::geometry(Point, %1$s)', srid));

-- The table of a pool's keys, under their own types. Pools with the same key share one.
CREATE OR REPLACE FUNCTION kmeans_store.keys_of(pool kmeans_store.pools) RETURNS text
LANGUAGE sql STABLE RETURN kmeans_store.part(
    pool.analysis, 'keys_' || left(encode(sha256(textsend((pool.key_names || pool.key_types)::text)), 'hex'), 8));

CREATE OR REPLACE FUNCTION kmeans_store.key_tables(analysis text) RETURNS SETOF regclass
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT oid FROM pg_class
    WHERE relname BETWEEN (analysis || '_keys_')::name AND (analysis || '_keys_g')::name
      AND relname ~ ('^' || analysis || '_keys_[0-9a-f]{8}$')
      AND relnamespace = 'kmeans_store'::regnamespace;
END;

-- The tables that belong to one analysis alone.
CREATE OR REPLACE FUNCTION kmeans_store.tables_of(analysis text) RETURNS SETOF regclass
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT relation FROM unnest(ARRAY['points', 'labels']) AS parent,
                         to_regclass(kmeans_store.part(analysis, parent)) AS relation
    WHERE relation IS NOT NULL
    UNION ALL SELECT kmeans_store.key_tables(analysis);
END;
