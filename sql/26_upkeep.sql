-- Making, indexing, compacting and removing the tables that belong to one analysis.

-- Joins are sized by the statistics of `points` and `labels` as a whole. Only an ANALYZE of all
-- analyses gathers those, so they are stated here in a form that holds for any of them. A pool or a
-- result counts as all the rows: planning for too many costs far less than planning for too few.
CALL kmeans_store.limit_statistics('kmeans_store.points', 'analysis', 'pool', 'block', 'source_id');
ALTER TABLE ONLY kmeans_store.points
    ALTER analysis SET (n_distinct_inherited = 1), ALTER pool SET (n_distinct_inherited = 1),
    ALTER block SET (n_distinct_inherited = -0.03),
    ALTER source_id SET (n_distinct_inherited = -1), ALTER source_id SET STATISTICS 1;
ALTER TABLE ONLY kmeans_store.labels
    ALTER analysis SET (n_distinct_inherited = 1), ALTER version SET (n_distinct_inherited = 1),
    ALTER algorithm SET (n_distinct_inherited = 1);
-- Likewise for clusters. If a result seemed to have one, every point would be paired with each.
ALTER TABLE kmeans_store.clusters ALTER analysis SET (n_distinct = 1),
    ALTER version SET (n_distinct = 1), ALTER algorithm SET (n_distinct = 1);

-- For each table of one analysis. A publication of all tables would refuse a DELETE from one that
-- has no replica identity.
CREATE OR REPLACE PROCEDURE kmeans_store.set_up(relation regclass, name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF relation IN (SELECT kmeans_store.key_tables(name)) THEN
        CALL kmeans_store.make_private(relation);
        EXECUTE format('GRANT SELECT ON %s TO %s', relation, kmeans_store.readers_of(name));
    ELSE
        CALL kmeans_store.make_immutable(relation);
        CALL kmeans_store.limit_statistics(relation, 'analysis', 'version', 'algorithm', 'pool', 'block');
    END IF;
    IF relation = kmeans_store.part(name, 'points')::regclass THEN
        EXECUTE format('ALTER TABLE %s ALTER block SET (n_distinct = -0.03),
                        ALTER source_id SET (n_distinct = -1), ALTER source_id SET STATISTICS 1', relation);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_index WHERE indrelid = relation AND indisprimary) THEN
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', relation);
    END IF;
END $$;

-- A new analysis takes over the empty parts that a dropped one of its name may have left.
CREATE OR REPLACE FUNCTION kmeans_store.create_parts() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning AS $$
DECLARE
    parent text;
    part text;
BEGIN
    FOREACH parent IN ARRAY ARRAY['points', 'labels'] LOOP
        part := kmeans_store.part(NEW.analysis, parent);
        -- The check spares ATTACH a scan.
        EXECUTE format('CREATE TABLE IF NOT EXISTS %1$s (LIKE kmeans_store.%2$I INCLUDING INDEXES,
                                                         CHECK (analysis = %3$L));
                        ALTER TABLE %1$s ALTER analysis SET DEFAULT %3$L', part, parent, NEW.analysis);
        CALL kmeans_store.set_up(part::regclass, NEW.analysis);
        CALL kmeans_store.make_private(part::regclass);
        EXECUTE format('GRANT SELECT, INSERT ON %s TO %I', part, NEW.owner);
    END LOOP;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER create_parts AFTER INSERT ON kmeans_store.analyses
FOR EACH ROW EXECUTE FUNCTION kmeans_store.create_parts();

-- Before PostGIS 3.5.2 the server can crash if vacuum summarises a BRIN range that is being filled.
-- This lock keeps vacuum away while a version is written, and no reader.
CREATE OR REPLACE FUNCTION kmeans_store.keep_vacuum_away() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE',
                   kmeans_store.part(NEW.analysis, 'points'));
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER keep_vacuum_away AFTER UPDATE OF last_version ON kmeans_store.analyses
FOR EACH ROW EXECUTE FUNCTION kmeans_store.keep_vacuum_away();

-- Points are added in the order of a space-filling curve, so a BRIN index, which costs little to
-- build, finds those of a pool and of a map's window.
--
-- The index of ids starts with `analysis`, which makes the policy one of its conditions. Otherwise
-- EXPLAIN ANALYZE would count the rows that match a guessed id in somebody else's analysis.
CREATE OR REPLACE PROCEDURE kmeans_store.index_points(name text, srid integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
SET max_parallel_maintenance_workers = 2 AS $$
DECLARE
    part CONSTANT text := kmeans_store.part(name, 'points');
    brin CONSTANT text := name || '_points_' || srid || '_idx';
    existing CONSTANT regclass := to_regclass(format('kmeans_store.%I', brin));
BEGIN
    IF to_regclass(kmeans_store.part(name, 'points_id_idx')) IS NULL THEN
        EXECUTE format('CREATE INDEX %I ON %s (analysis, source_id, pool)', name || '_points_id_idx', part);
    END IF;
    -- Before 3.5.2, PostGIS cannot merge the summaries of parallel workers, and crashes.
    IF NOT EXISTS (SELECT FROM pg_proc WHERE proname = 'geom2d_brin_inclusion_merge') THEN
        SET LOCAL max_parallel_maintenance_workers = 0;
    END IF;
    IF existing IS NULL THEN
        EXECUTE format('CREATE INDEX %I ON %s USING brin (pool, point, (%s))
                        WITH (pages_per_range = 8)', brin, part, kmeans_store.typed_point(srid));
    ELSE
        PERFORM brin_summarize_new_values(existing);
    END IF;
END $$;

-- Copies the keys of a pool's new points into its table of keys. Returns how many there were.
-- They keep the points' order, in which a scan finds each block of labels once.
CREATE OR REPLACE FUNCTION kmeans_store.copy_keys(pool kmeans_store.pools) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
SET max_parallel_maintenance_workers = 2 AS $$
DECLARE
    keys CONSTANT text := kmeans_store.keys_of(pool);
    is_new CONSTANT boolean := to_regclass(keys) IS NULL;
    names text;
    definitions text;
    n integer;
BEGIN
    -- Clients name the types, and we depend on none of a user's.
    IF EXISTS (SELECT FROM unnest(pool.key_types) AS type
               WHERE CASE WHEN type ~ '^[][a-z0-9 (),"]+$' THEN to_regtype(type) NOT IN (
                   SELECT oid FROM pg_type
                   WHERE typnamespace = 'pg_catalog'::regnamespace AND typname !~ '^_?reg'
               ) END IS NOT FALSE) THEN
        RAISE datatype_mismatch;
    END IF;
    SELECT string_agg('key_' || position, ', '), string_agg(format('key_%s %s', position, type), ', ')
    INTO names, definitions FROM unnest(pool.key_types) WITH ORDINALITY AS key(type, position);
    IF is_new THEN
        EXECUTE format('CREATE TABLE %s (%s, pool integer, point integer, block integer, slot smallint)',
                       keys, definitions);
        CALL kmeans_store.set_up(keys::regclass, pool.analysis);
    END IF;
    -- The id of a key of several columns is the text of a row. OFFSET has it parsed only once.
    EXECUTE format(CASE WHEN cardinality(pool.key_types) = 1
        THEN 'INSERT INTO %1$s SELECT source_id::%3$s, pool, point, block, slot
              FROM %2$s WHERE pool = $1 AND point >= $2'
        ELSE $sql$INSERT INTO %1$s SELECT (key).*
                  FROM (SELECT (concat_ws(',', left(source_id, -1), pool, point, block, slot) || ')')::%1$s
                        FROM %2$s WHERE pool = $1 AND point >= $2 OFFSET 0) AS parsed(key)$sql$ END,
        keys, kmeans_store.part(pool.analysis, 'points'), pool.key_types[1])
    USING pool.pool, pool.n_indexed;
    GET DIAGNOSTICS n = ROW_COUNT;
    IF is_new THEN
        EXECUTE format('CREATE INDEX ON %s (pool, %s)', keys, names);
    END IF;
    RETURN n;
END $$;

-- Makes a version quick to query: at once, while autovacuum would come a minute later.
CREATE OR REPLACE PROCEDURE kmeans_store.index_version(name text, number integer)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET default_statistics_target = 10
SET client_min_messages = error SET IntervalStyle = postgres SET lc_monetary = 'C'
SET DateStyle = ISO SET array_nulls = on AS $$
DECLARE
    stored CONSTANT kmeans_store.versions := (
        SELECT v FROM kmeans_store.versions AS v WHERE (v.analysis, v.version) = (name, number));
    own kmeans_store.pools := (
        SELECT p FROM kmeans_store.pools AS p WHERE (p.analysis, p.pool) = (name, stored.pool));
    parent text;
    added integer := 0;
BEGIN
    IF own.n_indexed < coalesce(bit_length(stored.members), stored.n_points) THEN
        -- Keys are read as they were written. Those that their types cannot hold or sort stay text.
        PERFORM set_config(key, value, true) FROM jsonb_each_text(stored.settings)
        WHERE key IN ('IntervalStyle', 'lc_monetary');
        FOR attempt IN 1..3 LOOP
            BEGIN
                added := kmeans_store.copy_keys(own);
                EXIT;
            EXCEPTION WHEN data_exception OR datatype_mismatch OR undefined_object
                        OR undefined_function OR feature_not_supported THEN
                own.key_names := CASE attempt WHEN 1 THEN own.key_names ELSE '{source_id}' END;
                own.key_types := array_fill('text'::text, ARRAY[cardinality(own.key_names)]);
                own.n_indexed := 0;
            END;
        END LOOP;
        UPDATE kmeans_store.pools
        SET (key_names, key_types, n_indexed) = (own.key_names, own.key_types, own.n_indexed + added)
        WHERE (analysis, pool) = (name, own.pool);
    END IF;
    CALL kmeans_store.index_points(name, stored.srid);
    IF added > own.n_indexed / 10 THEN
        EXECUTE format('ANALYZE (SKIP_LOCKED) %s, %s',
                       kmeans_store.part(name, 'points'), kmeans_store.keys_of(own));
    END IF;
    EXECUTE format('ANALYZE (SKIP_LOCKED) %s, kmeans_store.analyses, kmeans_store.versions,
                    kmeans_store.results, kmeans_store.clusters', kmeans_store.part(name, 'labels'));
    -- Last, as other new analyses wait for this. Unlike CREATE ... PARTITION OF, it waits for no reader.
    FOREACH parent IN ARRAY ARRAY['points', 'labels'] LOOP
        CONTINUE WHEN (SELECT relispartition FROM pg_class
                       WHERE oid = kmeans_store.part(name, parent)::regclass);
        EXECUTE format('ALTER TABLE kmeans_store.%I ATTACH PARTITION %s FOR VALUES IN (%L)',
                       parent, kmeans_store.part(name, parent), name);
    END LOOP;
    IF NOT EXISTS (SELECT FROM pg_stats WHERE (schemaname, tablename, attname)
                                            = ('kmeans_store', 'points', 'block')) THEN
        ANALYZE (SKIP_LOCKED) kmeans_store.points, kmeans_store.labels;
    END IF;
END $$;

-- A deleted version takes its labels along, and its pool if no other version uses that.
CREATE OR REPLACE FUNCTION kmeans_store.delete_rows() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    points CONSTANT text := kmeans_store.part(OLD.analysis, 'points');
    keys regclass;
    pages bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM kmeans_store.analyses WHERE analysis = OLD.analysis) THEN
        RETURN NULL;
    END IF;
    EXECUTE format('DELETE FROM %s WHERE version = %s AND analysis = %L',
                   kmeans_store.part(OLD.analysis, 'labels'), OLD.version, OLD.analysis);
    DELETE FROM kmeans_store.pools WHERE (analysis, pool) = (OLD.analysis, OLD.pool)
        AND NOT EXISTS (SELECT FROM kmeans_store.versions WHERE (analysis, pool) = (OLD.analysis, OLD.pool));
    IF FOUND THEN
        FOR keys IN SELECT kmeans_store.key_tables(OLD.analysis) LOOP
            EXECUTE format('DELETE FROM %s WHERE pool = %s', keys, OLD.pool);
        END LOOP;
        -- A BRIN summary only ever widens, so those of the freed pages start anew.
        EXECUTE format('WITH gone AS (DELETE FROM %s WHERE pool = %s RETURNING ctid)
                        SELECT array_agg(DISTINCT (ctid::text::point)[0]::bigint) FROM gone',
                       points, OLD.pool) INTO pages;
        PERFORM brin_desummarize_range(indexrelid::regclass, page)
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid, unnest(pages) AS page
        WHERE indrelid = points::regclass AND relam = (SELECT oid FROM pg_am WHERE amname = 'brin');
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER delete_rows AFTER DELETE ON kmeans_store.versions
FOR EACH ROW EXECUTE FUNCTION kmeans_store.delete_rows();

-- VACUUM frees only the end of a table, which is where the newest versions are. So a table that is
-- mostly empty is written anew, unless it is in use or the disk has no room for the copy.
CREATE OR REPLACE FUNCTION kmeans_store.compact() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms'
SET max_parallel_maintenance_workers = 0 AS $$
DECLARE
    relation regclass;
    sampled float8;
    used float8;
BEGIN
    FOR relation IN SELECT t FROM kmeans_store.tables_of(NEW.analysis) AS t
                    WHERE pg_relation_size(t) > 100000 LOOP
        sampled := least(1, 8e6 / pg_relation_size(relation));
        EXECUTE format('SELECT coalesce(sum(pg_column_size(t.*)), 0) FROM %s AS t TABLESAMPLE SYSTEM (%s)',
                       relation, 100 * sampled) INTO used;
        CONTINUE WHEN used / sampled > 0.6 * pg_relation_size(relation);
        BEGIN
            EXECUTE format('LOCK %1$s; CREATE INDEX %2$I ON %1$s (%3$s); CLUSTER %1$s USING %2$I;
                            DROP INDEX kmeans_store.%2$I', relation, NEW.analysis || '_in_order',
                CASE relation WHEN to_regclass(kmeans_store.part(NEW.analysis, 'points')) THEN 'pool, point'
                              WHEN to_regclass(kmeans_store.part(NEW.analysis, 'labels'))
                              THEN 'version, algorithm, block' ELSE 'pool, key_1' END);
        EXCEPTION WHEN lock_not_available OR disk_full THEN
            RAISE WARNING 'The freed space is kept for later versions of %, because %.', NEW.analysis,
                CASE SQLSTATE WHEN '53100' THEN 'the disk has no room to rewrite its tables'
                              ELSE 'it is in use' END
            USING ERRCODE = '01KM0', HINT = 'To return the space to the disk, prune again later.';
            EXIT;
        END;
    END LOOP;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER compact AFTER UPDATE OF compacted_at ON kmeans_store.pools
FOR EACH ROW EXECUTE FUNCTION kmeans_store.compact();

-- Dropping a partition would wait for the readers of every analysis, and stall all later ones. So
-- the parts are emptied, and go when some drop finds no reader.
CREATE OR REPLACE FUNCTION kmeans_store.drop_parts() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT kmeans_store.key_tables(OLD.analysis) LOOP
        EXECUTE format('DROP TABLE %s', relation);
    END LOOP;
    FOR relation IN SELECT kmeans_store.tables_of(OLD.analysis) LOOP
        EXECUTE format('DROP TRIGGER immutable ON %1$s; TRUNCATE %1$s', relation);
        CALL kmeans_store.make_private(relation);
    END LOOP;
    BEGIN
        LOCK ONLY kmeans_store.points, ONLY kmeans_store.labels NOWAIT;
        FOR relation IN SELECT inhrelid FROM pg_inherits
            WHERE inhparent IN ('kmeans_store.points'::regclass, 'kmeans_store.labels'::regclass)
              AND NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (inhrelid, 'immutable'))
        LOOP
            EXECUTE format('LOCK %s NOWAIT', relation);
            -- A new analysis may have taken it over since the list was made.
            CONTINUE WHEN EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (relation, 'immutable'));
            EXECUTE format('DROP TABLE %s', relation);
        END LOOP;
    EXCEPTION WHEN lock_not_available THEN
    END;
    RETURN OLD;
END $$;

CREATE OR REPLACE TRIGGER drop_parts BEFORE DELETE ON kmeans_store.analyses
FOR EACH ROW EXECUTE FUNCTION kmeans_store.drop_parts();
