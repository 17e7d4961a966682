-- Submitting a job. What can be known to fail is refused here, and the rest by the worker.

CREATE OR REPLACE VIEW kmeans.options WITH (security_invoker) AS
SELECT name, takes, default_value, help FROM kmeans_store.options;

CALL kmeans_store.describe('kmeans.options', 'The keys of a spec, for kmeans.run and kmeans.submit.', ARRAY[
    'name', 'The key. "from" is another name for "source".',
    'takes', 'The kind of value, such as COLUMN.',
    'default_value', 'Its value if it is not given. NULL if it has none, or the run chooses one.',
    'help', 'What it means.']);

-- The letters of a word, and its pairs of letters with the start and the end.
CREATE OR REPLACE FUNCTION kmeans_store.ngrams(word text) RETURNS text[]
LANGUAGE sql IMMUTABLE RETURN ARRAY(
    SELECT substr(word, i, 1) FROM generate_series(1, length(word)) AS i
    UNION SELECT substr(' ' || word || ' ', i, 2) FROM generate_series(1, length(word) + 1) AS i);

-- The known word that was probably meant: one that starts so, else the best by Dice's coefficient.
CREATE OR REPLACE FUNCTION kmeans_store.closest(word text, known text[]) RETURNS text
LANGUAGE sql IMMUTABLE BEGIN ATOMIC
    SELECT candidate
    FROM lower(left(word, 200)) AS typed, kmeans_store.ngrams(typed) AS a,
         unnest(known) AS candidate, kmeans_store.ngrams(lower(candidate)) AS b,
         LATERAL (SELECT 2.0 * count(*) / (cardinality(a) + cardinality(b))
                         + starts_with(lower(candidate), typed)::integer
                  FROM unnest(a) AS ngram WHERE ngram = ANY (b)) AS likeness(score)
    WHERE score > 0.55 AND typed <> '' ORDER BY score DESC, candidate LIMIT 1;
END;

CREATE OR REPLACE FUNCTION kmeans_store.option_name(key text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN regexp_replace(replace(ltrim(key, '-'), '-', '_'), '^from$', 'source');

CREATE OR REPLACE FUNCTION kmeans_store.check_option(key text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM kmeans_store.options WHERE name = kmeans_store.option_name(key)) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('There is no option "%s"', left(key, 80)),
            HINT = coalesce('Did you mean "' || kmeans_store.closest(
                key, ARRAY(SELECT name FROM kmeans_store.options) || '{from, fresh}') || '"?',
                'kmeans.options lists them.');
    END IF;
END $$;

-- As store/relation.py, this takes a name as it is typed, or as SQL would read it.
CREATE OR REPLACE FUNCTION kmeans_store.check_source(source text, path name[]) RETURNS void
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spellings CONSTANT text[] := ARRAY[source, (
        SELECT string_agg(coalesce(replace(part[1], '""', '"'), lower(part[2])), '')
        FROM regexp_matches(source, '"((?:[^"]|"")+)"|([^"]+)', 'g') AS part)];
    -- Whatever follows a dot may be the table's own name. These are found by index.
    names CONSTANT name[] := ARRAY(
        SELECT substr(spelling, i + 1) FROM unnest(spellings) AS spelling,
                                            generate_series(0, least(length(spelling), 64)) AS i
        WHERE i = 0 OR substr(spelling, i, 1) = '.');
    is_lasting CONSTANT boolean := (
        SELECT bool_or(relpersistence <> 't')
        FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
        WHERE relname = ANY (names) AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND (nspname || '.' || relname = ANY (spellings)
               OR relname::text = ANY (spellings)
                  AND (nspname = ANY (path) OR n.oid = pg_my_temp_schema()
                       OR n.oid = (SELECT extnamespace FROM pg_extension WHERE extname = 'postgis'))));
    hint text;
BEGIN
    IF is_lasting THEN
        RETURN;
    ELSIF NOT is_lasting THEN
        RAISE undefined_table USING HINT = 'Make it without TEMPORARY.',
            MESSAGE = format('"%s" is temporary, so a worker cannot read it', source);
    ELSIF source ~* '/|\.(csv|tsv|txt|gz|zip|gpkg|shp|\w*json|km[lz]|xlsx|parquet)$' THEN
        hint := 'Jobs cannot read files: first make it a table with `kmeans-pg load FILE --into TABLE`.';
    ELSE
        WITH spatial AS (
            SELECT format('%I.%I', nspname, relname) AS spelling, relname::text AS name
            FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
              AND nspname NOT IN ('kmeans', 'kmeans_layers', 'kmeans_store')
              AND EXISTS (SELECT FROM pg_attribute JOIN pg_type AS t ON t.oid = atttypid
                          WHERE attrelid = c.oid AND typname IN ('geometry', 'geography')))
        SELECT format('Did you mean "%s"?', spelling) INTO hint FROM spatial
        WHERE name = (SELECT kmeans_store.closest(split_part(spellings[2], '.', -1), array_agg(name))
                      FROM spatial)
        ORDER BY spelling LIMIT 1;
    END IF;
    RAISE undefined_table USING MESSAGE = format('There is no table or view "%s"', left(source, 200)),
        HINT = coalesce(hint, 'geometry_columns lists the tables that have a geometry.');
END $$;

-- `settings` and `path` are those of the caller's session.
CREATE OR REPLACE FUNCTION kmeans_store.enqueue(
    analysis text, spec jsonb, settings jsonb, path name[], awaited boolean
) RETURNS bigint LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    owner CONSTANT text := kmeans_store.owner_of(analysis);
    shared CONSTANT boolean := (SELECT bool_or(g.may_run) FROM kmeans_store.grants AS g
                                WHERE g.analysis = analysis);
    is_next CONSTANT boolean := NOT EXISTS (
        SELECT FROM kmeans_store.jobs AS j WHERE j.analysis = analysis AND finished_at IS NULL);
    source text;
    job bigint;
BEGIN
    IF (analysis ~ '^[a-z_][a-z0-9_]{0,29}$') IS NOT TRUE THEN
        RAISE invalid_name USING MESSAGE = format('"%s" cannot name an analysis', analysis),
            HINT = 'Use up to 30 lower-case letters, digits and underscores, with no digit first.';
    ELSIF jsonb_typeof(spec) <> 'object' OR jsonb_typeof(spec -> 'fresh') <> 'boolean'
          OR length(spec::text) > 1000000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'The spec is not a JSON object of options',
            HINT = 'Write it like {"k": 10, "eps": "25km", "fresh": true}, in under 1 MB.';
    ELSIF owner IS NULL AND spec IS NULL AND is_next THEN
        RAISE no_data_found USING MESSAGE = format('There is no analysis "%s"', analysis),
            HINT = 'To make it, give at least one option, such as ''{"k": 10}''.';
    ELSIF owner IS NULL AND NOT has_table_privilege('kmeans_store.analyses', 'INSERT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('Role "%s" may not make analyses', current_user),
            HINT = format('Whoever set kmeans_pg up can run: kmeans-pg init --analyst %s', current_user);
    ELSIF owner IS NOT NULL AND NOT kmeans_store.acts_as(owner)
          AND (shared IS NOT TRUE OR spec IS NOT NULL) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('Only the owner of "%s" may %s', analysis,
                             CASE WHEN shared THEN 'change its spec' ELSE 'run it' END),
            HINT = CASE WHEN shared THEN 'Submit it with no spec.' ELSE format(
                'The owner can run: kmeans-pg grant %s %s --run', analysis, current_user) END;
    END IF;
    PERFORM kmeans_store.check_option(key) FROM jsonb_object_keys(spec - 'fresh') AS key;
    SELECT value INTO source FROM jsonb_each_text(spec) WHERE kmeans_store.option_name(key) = 'source';
    IF NOT FOUND AND is_next THEN  -- An earlier job could still change the source.
        SELECT v.spec ->> 'source' INTO source FROM kmeans_store.versions AS v
        WHERE v.analysis = analysis AND v.version = kmeans_store.current_number(analysis);
    END IF;
    -- The worker reads "$user" in the path as the owner.
    PERFORM kmeans_store.check_source(btrim(source, E' \t\r\n'), path || owner::name);
    IF awaited AND NOT kmeans.has_worker(analysis) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('No worker is running that can run %s', analysis),
            HINT = format('Start one with `kmeans-pg worker`, as %1$I or a member of %1$I. '
                          'For the embedded database, run `kmeans-pg db start`.',
                          coalesce(owner, current_user));
    END IF;
    INSERT INTO kmeans_store.jobs (analysis, spec, fresh, settings, run_as, awaited)
    VALUES (analysis, spec - 'fresh', coalesce((spec -> 'fresh')::boolean, false), settings,
            coalesce(owner, current_user), awaited)
    RETURNING id INTO job;
    RETURN job;
END $$;

CREATE OR REPLACE FUNCTION kmeans.submit(analysis text, spec jsonb DEFAULT NULL) RETURNS bigint
LANGUAGE sql
RETURN kmeans_store.enqueue(analysis, spec, kmeans_store.settings(), current_schemas(false), false);

DROP FUNCTION IF EXISTS kmeans_store.enqueue(text, jsonb, jsonb);

COMMENT ON FUNCTION kmeans.submit IS
    'Queues a run for a worker, and returns its id in kmeans.jobs. The spec holds the options to change.';
