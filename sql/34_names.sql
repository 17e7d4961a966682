-- The names that owners give clusters. A name belongs to an id, which is never reused, and not to a
-- version. So it shows in every version that has the id, and no published row changes.

CALL kmeans_store.limit_statistics('kmeans_store.names', 'analysis', 'algorithm', 'cluster_id');

CREATE OR REPLACE FUNCTION kmeans.name(
    analysis text, cluster_id integer, name text, algorithm text DEFAULT NULL
) RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    trimmed CONSTANT text := nullif(btrim(name, E' \t\r\n'), '');
BEGIN
    PERFORM kmeans_store.check_owner(analysis, 'name the clusters of');
    IF algorithm IS NULL THEN
        algorithm := (kmeans_store.find_run(analysis, NULL, NULL)).algorithm;
    END IF;
    IF length(trimmed) > 100 OR trimmed ~ '[\x01-\x1f\x7f]' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'A name is one line of at most 100 characters, with no control character';
    END IF;
    DELETE FROM kmeans_store.names AS n
    WHERE (n.analysis, n.algorithm, n.cluster_id) = (analysis, algorithm, cluster_id);
    IF NOT FOUND AND NOT EXISTS (
        SELECT FROM kmeans_store.clusters AS c
        WHERE (c.analysis, c.algorithm, c.cluster_id) = (analysis, algorithm, cluster_id)
    ) THEN
        RAISE no_data_found USING
            MESSAGE = format('%s has no cluster %s from %s', analysis, coalesce(cluster_id::text, 'NULL'), algorithm),
            HINT = format('`kmeans-pg show %s` and kmeans.current_clusters list its clusters.', analysis);
    END IF;
    IF trimmed IS NOT NULL THEN
        INSERT INTO kmeans_store.names VALUES (analysis, algorithm, cluster_id, trimmed)
        ON CONFLICT ON CONSTRAINT names_pkey DO UPDATE SET name = trimmed;
    END IF;
    NOTIFY qgis;
    RETURN trimmed;
END $$;

COMMENT ON FUNCTION kmeans.name IS
    'Names a cluster, in every version that has its id. NULL removes the name. For the owner only.';
