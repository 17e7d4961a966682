-- How points and labels are laid out. Other files read them only through `assigned`, and
-- kmeans_pg/store/layout.py writes them.
--
-- A pool is a numbered list of points that only grows. A version uses some of one pool's points,
-- its `members`. A row of `labels` holds one result for a `block` of points, as arrays in which each
-- point has its `slot`. A cluster_id of -1 is noise, and -2 is a point that the version lacks.

CREATE OR REPLACE FUNCTION kmeans_store.point_role(cluster_id integer, core boolean) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN cluster_id = -1 THEN 'noise' WHEN core THEN 'core' WHEN NOT core THEN 'border' END;

-- A query for the points of some results, with what those say of each. `runs` is a FROM item with
-- rows of kmeans_store.runs. With an `analysis` it reads that one's parts, free of row security.
--
-- Where the results are not known before the query starts, a plain join would read the labels of
-- every version. For current results it is told their numbers and pools. For others, WITH keeps it
-- a lookup by index, which the server reuses within a block, but does not share among parallel
-- workers.
-- The planner expects ten numbers, so the lower bound keeps it from scanning all labels.
-- ON lets the planner leave out the other analyses' parts, unlocked. The join is LEFT and its filter
-- is not strict, so that the planner never expects fewer rows than there are points.
CREATE OR REPLACE FUNCTION kmeans_store.assigned(runs text, analysis text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE RETURN format($sql$
    SELECT r.*, p.point, p.source_id, p.geom, p.label, p.weight, p.features, p.time,
           nullif(l.cluster_id[slot], -1) AS cluster_id,
           nullif(l.distance[slot], 'NaN') AS distance,
           nullif(l.silhouette[slot], 'NaN') AS silhouette,
           kmeans_store.point_role(l.cluster_id[slot], l.core[slot]) AS role, l.core[slot] AS core,
           nullif(l.confidence[slot], 'NaN') AS confidence, l.strength[slot] AS strength,
           l.group_cluster_id[slot] AS group_cluster_id,
           nullif(l.previous_cluster_id[slot], -1) AS previous_cluster_id,
           l.previous_cluster_id IS NOT NULL
               AND l.previous_cluster_id[slot] NOT IN (l.cluster_id[slot], -2) AS has_changed,
           p.shape, l.stands_alone[slot] AS stands_alone
    FROM %s AS r
    JOIN %s AS p ON (p.analysis, p.pool) = (r.analysis, r.pool) %s
    LEFT JOIN LATERAL (
        %s SELECT * FROM %s
        WHERE (analysis, version, algorithm, block) = (r.analysis, r.version, r.algorithm, p.block) %s
    ) AS l ON l.analysis = p.analysis
    WHERE coalesce(l.cluster_id[slot], -2) <> -2
$sql$, runs,
    CASE WHEN analysis IS NULL THEN 'kmeans_store.points' ELSE kmeans_store.part(analysis, 'points') END,
    CASE runs WHEN '(SELECT * FROM kmeans_store.runs WHERE is_current)'
              THEN 'AND p.pool = ANY ((SELECT kmeans_store.current_pools())::integer[])' END,
    CASE runs WHEN 'kmeans_store.runs' THEN 'WITH fence AS (SELECT)' END,
    CASE WHEN analysis IS NULL THEN 'kmeans_store.labels' ELSE kmeans_store.part(analysis, 'labels') END,
    CASE runs WHEN '(SELECT * FROM kmeans_store.runs WHERE is_current)'
              THEN 'AND version = ANY ((SELECT kmeans_store.current_numbers())::integer[])
                    AND version >= (SELECT (kmeans_store.current_numbers())[1])' END);

CREATE OR REPLACE FUNCTION kmeans_store.current_numbers() RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT current_version FROM kmeans_store.analyses ORDER BY 1);
END $$;

CREATE OR REPLACE FUNCTION kmeans_store.current_pools() RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT v.pool FROM kmeans_store.analyses AS a
                 JOIN kmeans_store.versions AS v ON (v.analysis, v.version) = (a.analysis, a.current_version));
END $$;

-- An analysis's current version. `members` has a bit for each point of the pool, or is NULL for
-- the first `n_points`. It is read whole here, so that a query does not read it for each point.
CREATE OR REPLACE FUNCTION kmeans_store.current_points(
    name text, OUT version integer, OUT pool integer, OUT n_points integer, OUT members bytea
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    SELECT v.version, v.pool, v.n_points, v.members OPERATOR(pg_catalog.||) ''::bytea
    INTO version, pool, n_points, members FROM kmeans_store.versions AS v
    WHERE v.analysis = name
      AND v.version = (SELECT current_version FROM kmeans_store.analyses WHERE analysis = name);
END $$;

CREATE OR REPLACE FUNCTION kmeans_store.current_number(name text) RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT current_version FROM kmeans_store.analyses WHERE analysis = name);
END $$;

-- The FROM and WHERE of a query for the current version's keys, `k.key_1` and so on. The cluster of
-- the first algorithm is `cluster_of(1)`. The planner drops the joins that a query does not use.
CREATE OR REPLACE FUNCTION kmeans_store.keyed(pool kmeans_store.pools, algorithms text[]) RETURNS text
LANGUAGE sql STABLE RETURN format($sql$
    FROM %2$s AS k %3$s
    WHERE k.pool = (SELECT pool FROM kmeans_store.current_points(%1$L))
      AND CASE WHEN (SELECT members IS NULL FROM kmeans_store.current_points(%1$L))
               THEN (k.point < (SELECT n_points FROM kmeans_store.current_points(%1$L)))::integer
               WHEN k.point < (SELECT bit_length(members) FROM kmeans_store.current_points(%1$L))
               THEN get_bit((SELECT members FROM kmeans_store.current_points(%1$L)), k.point)
               ELSE 0 END <> 0
$sql$, pool.analysis, kmeans_store.keys_of(pool), (
    SELECT string_agg(format('LEFT JOIN %1$s AS l%2$s
        ON (l%2$s.analysis, l%2$s.version, l%2$s.algorithm, l%2$s.block)
         = (%3$L, (SELECT kmeans_store.current_number(%3$L)), %4$L, k.block)',
        kmeans_store.part(pool.analysis, 'labels'), position, pool.analysis, algorithm), ' ')
    FROM unnest(algorithms) WITH ORDINALITY AS a(algorithm, position)));

CREATE OR REPLACE FUNCTION kmeans_store.cluster_of(algorithm bigint) RETURNS text
LANGUAGE sql STABLE RETURN format('nullif(l%s.cluster_id[k.slot], -1)', algorithm);

-- The clusters that two results give each point, where -1 is noise. No row unless they have the
-- very same points of one pool.
CREATE OR REPLACE FUNCTION kmeans_store.side_by_side(
    name text, version_a integer, algorithm_a text, version_b integer, algorithm_b text
) RETURNS TABLE (x integer, y integer) LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT * FROM (
        SELECT unnest(x.cluster_id) AS a, unnest(y.cluster_id) AS b
        FROM kmeans_store.labels AS x JOIN kmeans_store.labels AS y USING (analysis, block)
        WHERE (analysis, x.version, x.algorithm, y.version, y.algorithm)
            = (name, version_a, algorithm_a, version_b, algorithm_b)
          AND (SELECT count(DISTINCT (pool, n_points, members)) FROM kmeans_store.versions AS v
               WHERE v.analysis = name AND v.version IN (version_a, version_b)) = 1) AS pairs
    WHERE a <> -2;
END;
