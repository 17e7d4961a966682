-- kmeans_layers.NAME_assignments: the current version's key, and a column for each algorithm.

-- Makes the view, or changes it if the key has changed or an algorithm is new. That never fails a
-- run. Columns stay while another view depends on them, and a view in use is left for next time.
CREATE OR REPLACE PROCEDURE kmeans_store.complete_assignments(name text, anew boolean DEFAULT false)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
#variable_conflict use_variable
DECLARE
    view CONSTANT text := format('kmeans_layers.%I', name || '_assignments');
    pool CONSTANT kmeans_store.pools := (
        SELECT p FROM kmeans_store.pools AS p
        WHERE p.analysis = name AND p.pool = (kmeans_store.current_points(name)).pool);
    algorithms CONSTANT text[] := ARRAY(
        SELECT algorithm FROM kmeans_store.layers WHERE analysis = name AND kind = 'points'
        ORDER BY algorithm <> 'kmeans', algorithm ~ ':', algorithm COLLATE "C");
    key CONSTANT text := (SELECT string_agg(format('%I %s', n, t), ', ')
                          FROM unnest(pool.key_names, pool.key_types) AS k(n, t));
    opening CONSTANT text := format('The current version of %s: each key (%s) with its cluster', name, key);
    summary CONSTANT text := format('%s from %s.', opening, array_to_string(algorithms, ', '));
    before CONSTANT text := obj_description(to_regclass(view), 'pg_class');
    outdated CONSTANT text := ' It still has the columns of an earlier key.';
    is_outdated boolean := false;
    names text[];
    types text[];
    selected text[];
    comments text[] := '{}';
    wanted record;
    candidate text;
    at integer;
BEGIN
    IF before = summary AND NOT anew THEN
        RETURN;
    ELSIF NOT starts_with(before, opening) OR right(before, length(outdated)) = outdated THEN
        BEGIN
            EXECUTE format('DROP VIEW %s', view);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            is_outdated := true;
            RAISE WARNING 'The key of % is now (%). Another view depends on %, so the columns of the '
                'old key stay there. They are NULL, unless only the size of their type changed.',
                name, key, view
            USING ERRCODE = '01KM0', HINT = 'Drop that view, run again, and make it anew.';
        END;
    END IF;
    SELECT coalesce(array_agg(attname::text ORDER BY attnum), '{}'),
           array_agg(format_type(atttypid, atttypmod) ORDER BY attnum)
    INTO names, types FROM pg_attribute WHERE attrelid = to_regclass(view);
    -- An algorithm's column has the name that it has in its layers, such as column_state.
    FOR wanted IN
        SELECT n AS stem, t AS type, 'k.key_' || position AS value,
               'The row''s key in the source.' AS comment, true AS is_key
        FROM unnest(pool.key_names, pool.key_types) WITH ORDINALITY AS k(n, t, position)
        UNION ALL
        (SELECT left(substr(l.name, length(l.analysis) + 2), -length('_points')), 'integer',
                kmeans_store.cluster_of(position),
                format('Its cluster from %s. NULL is noise, or a version without that result.', algorithm),
                false
         FROM unnest(algorithms) WITH ORDINALITY AS a(algorithm, position)
         JOIN kmeans_store.layers AS l USING (algorithm)
         WHERE (l.analysis, l.kind) = (pool.analysis, 'points') ORDER BY position)
    LOOP
        FOR attempt IN 1..1600 LOOP  -- A name that is taken gets a number.
            candidate := CASE attempt WHEN 1 THEN wanted.stem
                                      ELSE left(wanted.stem, 14) || '_' || attempt END;
            at := coalesce(array_position(names, candidate), cardinality(names) + 1);
            EXIT WHEN selected[at] IS NULL AND coalesce(types[at], wanted.type) = wanted.type;
            -- A key that was widened, as from integer to bigint, still fills its old column.
            IF attempt = 1 AND wanted.is_key AND selected[at] IS NULL AND (
                SELECT bool_and(typcategory = 'N') OR bool_and(typcategory = 'S') FROM pg_type
                WHERE oid IN (types[at]::regtype, wanted.type::regtype))
            THEN
                selected[at] := format('(CASE WHEN %1$s::%2$s = %1$s THEN %1$s END)::%2$s',
                                       wanted.value, types[at]);
            END IF;
        END LOOP;
        names[at] := candidate;
        types[at] := wanted.type;
        selected[at] := wanted.value;
        comments := comments || ARRAY[candidate, wanted.comment];
    END LOOP;
    EXECUTE format('CREATE OR REPLACE VIEW %1$s WITH (security_invoker) AS SELECT %2$s %3$s;
                    GRANT SELECT ON %1$s TO %4$s', view,
        (SELECT string_agg(format('%s AS %I', coalesce(selected[i], 'NULL::' || types[i]), names[i]),
                           ', ' ORDER BY i) FROM generate_subscripts(names, 1) AS i),
        kmeans_store.keyed(pool, algorithms), kmeans_store.readers_of(name));
    CALL kmeans_store.describe(view::regclass, summary || CASE WHEN is_outdated THEN outdated ELSE '' END,
                               comments);
EXCEPTION WHEN lock_not_available THEN
    RAISE WARNING '% is in use, so it keeps its old columns.', view USING ERRCODE = '01KM0',
        HINT = 'The next run or rollback changes them. If the key has changed, the view is empty until then.';
END $$;
