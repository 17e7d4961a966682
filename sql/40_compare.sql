-- Two results side by side, matched by source id. The second is of the same analysis and algorithm
-- unless `to_analysis` or `to_algorithm` says otherwise. A NULL version is the current one.

-- The result that the arguments name, or an error that says what is missing.
-- A NULL algorithm is contiguous if the version has it, or else kmeans.
CREATE OR REPLACE FUNCTION kmeans_store.find_run(analysis text, version integer, algorithm text)
RETURNS kmeans_store.runs
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    wanted integer;
    run kmeans_store.runs;
BEGIN
    SELECT coalesce(version, a.current_version) INTO wanted
    FROM kmeans_store.analyses AS a WHERE a.analysis = analysis;
    IF NOT FOUND THEN
        RAISE no_data_found USING HINT = 'kmeans.versions lists the analyses.',
            MESSAGE = format('There is no analysis "%s", or it is not shared with you', analysis);
    END IF;
    SELECT * INTO run FROM kmeans_store.runs AS r
    WHERE r.analysis = analysis AND r.version = wanted
      AND r.algorithm IN (coalesce(algorithm, 'contiguous'), coalesce(algorithm, 'kmeans'))
    ORDER BY r.algorithm = 'kmeans';
    IF NOT FOUND THEN
        RAISE no_data_found USING HINT = 'kmeans.versions lists the versions and their algorithms.',
            MESSAGE = format('There is no result %s@%s:%s', analysis, wanted, coalesce(algorithm, 'kmeans'));
    END IF;
    RETURN run;
END $$;

-- Each point of a result with its cluster, where -1 is noise.
CREATE OR REPLACE FUNCTION kmeans_store.labelled(analysis text, version integer, algorithm text)
RETURNS TABLE (source_id text, cluster_id integer, geom @postgis@.geometry)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT a.source_id, coalesce(a.cluster_id, -1), a.geom FROM kmeans.assignments AS a
    WHERE a.analysis = labelled.analysis AND a.version = labelled.version
      AND a.algorithm = labelled.algorithm;
END;

-- How many points each pair of clusters shares. A NULL cluster holds the points that a side lacks.
CREATE OR REPLACE FUNCTION kmeans_store.cells(a kmeans_store.runs, b kmeans_store.runs)
RETURNS TABLE (from_cluster integer, to_cluster integer, n_points bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off SET work_mem = '128MB' AS $$
BEGIN
    RETURN QUERY
    SELECT pair.x, pair.y, count(*)
    FROM kmeans_store.side_by_side(a.analysis, a.version, a.algorithm, b.version, b.algorithm) AS pair
    WHERE a.analysis = b.analysis GROUP BY 1, 2;
    IF NOT FOUND THEN
        RETURN QUERY
        SELECT x.cluster_id, y.cluster_id, count(*)
        FROM kmeans_store.labelled(a.analysis, a.version, a.algorithm) AS x
        FULL JOIN kmeans_store.labelled(b.analysis, b.version, b.algorithm) AS y USING (source_id)
        GROUP BY 1, 2;
    END IF;
END $$;

-- Which cluster of b is which of a. Along an analysis the ids say so; elsewhere two clusters
-- correspond if each is the other's largest overlap.
CREATE OR REPLACE FUNCTION kmeans_store.counterparts(a kmeans_store.runs, b kmeans_store.runs)
RETURNS TABLE (from_cluster integer, to_cluster integer)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT c.cluster_id, c.cluster_id FROM kmeans_store.clusters AS c
    WHERE (c.analysis, c.version, c.algorithm) = (a.analysis, a.version, a.algorithm)
      AND (a.analysis, a.algorithm) = (b.analysis, b.algorithm)
    UNION ALL
    SELECT ranked.from_cluster, ranked.to_cluster
    FROM (SELECT c.*,
                 row_number() OVER (PARTITION BY c.from_cluster ORDER BY n_points DESC, c.to_cluster)
                 * row_number() OVER (PARTITION BY c.to_cluster ORDER BY n_points DESC, c.from_cluster)
                 AS rank
          FROM kmeans_store.cells(a, b) AS c
          WHERE c.from_cluster >= 0 AND c.to_cluster >= 0) AS ranked
    WHERE rank = 1 AND (a.analysis, a.algorithm) <> (b.analysis, b.algorithm);
END;

CREATE OR REPLACE FUNCTION kmeans.cross_table(
    analysis text, from_version integer, to_version integer, algorithm text DEFAULT NULL,
    to_analysis text DEFAULT NULL, to_algorithm text DEFAULT NULL
) RETURNS TABLE (from_cluster integer, to_cluster integer, n_points bigint)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT nullif(c.from_cluster, -1), nullif(c.to_cluster, -1), c.n_points
    FROM kmeans_store.cells(
        kmeans_store.find_run(analysis, from_version, algorithm),
        kmeans_store.find_run(coalesce(to_analysis, analysis), to_version,
                              coalesce(to_algorithm, algorithm))) AS c
    WHERE c.from_cluster IS NOT NULL AND c.to_cluster IS NOT NULL
    ORDER BY 1, 2;
END;

COMMENT ON FUNCTION kmeans.cross_table IS
    'How many points each pair of clusters of two results shares. NULL is noise.';

CREATE OR REPLACE FUNCTION kmeans.compare(
    analysis text, from_version integer, to_version integer, algorithm text DEFAULT NULL,
    to_analysis text DEFAULT NULL, to_algorithm text DEFAULT NULL
) RETURNS TABLE (n_points bigint, adjusted_rand float8, mutual_information float8, cross_table jsonb)
LANGUAGE sql STABLE BEGIN ATOMIC
    WITH cells AS (
        SELECT * FROM kmeans.cross_table(analysis, from_version, to_version, algorithm,
                                         to_analysis, to_algorithm)
    ), counts AS (  -- Of the cells (side 0), the two margins (1 and 2) and the whole (3).
        SELECT grouping(from_cluster, to_cluster) AS side, sum(cells.n_points) AS n
        FROM cells GROUP BY CUBE (from_cluster, to_cluster)
    ), sides AS (
        SELECT side, sum(n) AS n, sum(n * (n - 1) / 2) AS pairs,
               CASE WHEN count(*) = 1 THEN 0
                    ELSE ln(sum(n)::float8) - sum(n * ln(n::float8)) / sum(n) END AS entropy
        FROM counts GROUP BY side
    )
    SELECT coalesce(whole.n, 0)::bigint,
           -- Two partitions that are trivial in the same way agree fully.
           CASE WHEN whole.n > 0 THEN coalesce(
               2 * (joint.pairs * whole.pairs - x.pairs * y.pairs)
               / nullif((x.pairs + y.pairs) * whole.pairs - 2 * x.pairs * y.pairs, 0), 1) END::float8,
           CASE WHEN whole.n > 0 THEN greatest(0, coalesce(
               2 - 2 * joint.entropy / nullif(x.entropy + y.entropy, 0), 1)) END,
           (SELECT coalesce(jsonb_agg(cells), '[]') FROM cells)
    FROM sides AS whole
    LEFT JOIN sides AS joint ON joint.side = 0
    LEFT JOIN sides AS x ON x.side = 1
    LEFT JOIN sides AS y ON y.side = 2
    WHERE whole.side = 3;
END;

COMMENT ON FUNCTION kmeans.compare IS
    'How far two results agree on the points that both have. Noise counts as one label.';

CREATE OR REPLACE FUNCTION kmeans.diff(
    analysis text, from_version integer, to_version integer, algorithm text DEFAULT NULL,
    to_analysis text DEFAULT NULL, to_algorithm text DEFAULT NULL
) RETURNS TABLE (source_id text, change text, from_cluster integer, to_cluster integer,
                 geom @postgis@.geometry)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, @postgis@, pg_temp
SET plan_cache_mode = force_custom_plan SET jit = off SET work_mem = '128MB' AS $$
DECLARE
    a CONSTANT kmeans_store.runs := kmeans_store.find_run(analysis, from_version, algorithm);
    b CONSTANT kmeans_store.runs := kmeans_store.find_run(
        coalesce(to_analysis, analysis), to_version, coalesce(to_algorithm, algorithm));
    becomes CONSTANT jsonb := (SELECT jsonb_object_agg(c.from_cluster, c.to_cluster)
                               FROM (SELECT * FROM kmeans_store.counterparts(a, b)
                                     UNION ALL VALUES (-1, -1)) AS c);
BEGIN
    RETURN QUERY
    SELECT coalesce(y.source_id, x.source_id),
           CASE WHEN x.source_id IS NULL THEN 'added' WHEN y.source_id IS NULL THEN 'removed'
                ELSE 'changed' END,
           nullif(x.cluster_id, -1), nullif(y.cluster_id, -1), coalesce(y.geom, x.geom)
    FROM kmeans_store.labelled(a.analysis, a.version, a.algorithm) AS x
    FULL JOIN kmeans_store.labelled(b.analysis, b.version, b.algorithm) AS y
        ON x.source_id = y.source_id
    WHERE ((becomes -> x.cluster_id::text)::integer = y.cluster_id) IS NOT TRUE;
END $$;

COMMENT ON FUNCTION kmeans.diff IS
    'The points that were added, were removed or changed cluster between two results.';

CREATE OR REPLACE FUNCTION kmeans.centroid_shifts(
    analysis text, from_version integer, to_version integer, algorithm text DEFAULT NULL,
    to_analysis text DEFAULT NULL, to_algorithm text DEFAULT NULL
) RETURNS TABLE (from_cluster integer, to_cluster integer, from_size integer, to_size integer,
                 shift float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, @postgis@, pg_temp
SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    a CONSTANT kmeans_store.runs := kmeans_store.find_run(analysis, from_version, algorithm);
    b CONSTANT kmeans_store.runs := kmeans_store.find_run(
        coalesce(to_analysis, analysis), to_version, coalesce(to_algorithm, algorithm));
BEGIN
    RETURN QUERY
    SELECT x.cluster_id, y.cluster_id, x.size, y.size,
           CASE WHEN 'geodesic' IN (a.spec ->> 'space', b.spec ->> 'space') AND a.srid * b.srid > 0
                THEN ST_Distance(ST_Transform(x.geom, 4326)::geography,
                                 ST_Transform(y.geom, 4326)::geography)
                WHEN a.srid = b.srid THEN ST_Distance(x.geom, y.geom) END
    FROM (SELECT * FROM kmeans_store.clusters AS c
          WHERE (c.analysis, c.version, c.algorithm) = (a.analysis, a.version, a.algorithm)) AS x
    FULL JOIN kmeans_store.counterparts(a, b) AS pair ON pair.from_cluster = x.cluster_id
    FULL JOIN (SELECT * FROM kmeans_store.clusters AS c
               WHERE (c.analysis, c.version, c.algorithm) = (b.analysis, b.version, b.algorithm)) AS y
        ON y.cluster_id = pair.to_cluster
    ORDER BY 1, 2;
END $$;

COMMENT ON FUNCTION kmeans.centroid_shifts IS
    'How far each centroid moved between two results. A cluster that only one has is beside NULL.';
