-- The kinds of map layer. A later release may only append columns, so that users' views survive it.

-- A result's colours and names by cluster id. A query looks these up once, where a join would be
-- planned for a few points in a window that may hold many.
CREATE OR REPLACE FUNCTION kmeans_store.legend(
    run kmeans_store.runs, OUT colors jsonb, OUT names jsonb
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    SELECT jsonb_object_agg(cluster_id, color), jsonb_object_agg(cluster_id, coalesce(n.name, c.name))
    INTO colors, names FROM kmeans_store.clusters AS c
    LEFT JOIN kmeans_store.names AS n USING (analysis, algorithm, cluster_id)
    WHERE (analysis, version, algorithm) = (run.analysis, run.version, run.algorithm);
END $$;

CALL kmeans_store.define_layer('points', 'Point', 'Each point, with its cluster.', $$
    SELECT p.point AS fid, p.source_id, coalesce(p.label, p.source_id) AS label,
           p.cluster_id,
           (SELECT names FROM kmeans_store.legend(run)) ->> p.cluster_id::text AS cluster_name,
           coalesce((SELECT colors FROM kmeans_store.legend(run)) ->> p.cluster_id::text,
                    '#9e9e9e') AS color,
           p.distance, p.silhouette, p.role, p.confidence, p.weight,
           kmeans_store.named(run.spec, p.features) AS features, p.geom, p.strength, p.time
    FROM points AS p
$$, model => 'kmeans.assignments', columns => ARRAY[
    'label', 'What maps call it: its --label, such as the station''s name, or else its id.',
    'cluster_name', 'Its cluster''s name, if that has one.',
    'color', 'Its cluster''s colour, as #rrggbb. Noise is grey.']);

CALL kmeans_store.define_layer('changes', 'Point',
    'The points that changed cluster since the previous version.', $$
    SELECT p.point AS fid, p.source_id, coalesce(p.label, p.source_id) AS label,
           p.cluster_id, p.previous_cluster_id,
           coalesce((SELECT colors FROM kmeans_store.legend(run)) ->> p.cluster_id::text,
                    '#9e9e9e') AS color, p.geom
    FROM points AS p WHERE p.has_changed
$$, model => 'kmeans.map_points', columns => ARRAY[
    'previous_cluster_id', 'Its cluster in the previous version. NULL is noise.']);

-- Four kinds are the clusters themselves, each with another of their shapes.
-- Edges are cut into degrees, so that they bend with a map's projection.
DO $$
DECLARE
    shape record;
BEGIN
    FOR shape IN SELECT * FROM (VALUES
        ('centroids', 'geom', 'Point', 'true', 'Each cluster''s centroid.'),
        ('outlines', 'outline', 'MultiPolygon', 'true', 'A shape round each cluster''s points.'),
        ('territories', 'territory', 'MultiPolygon', '''territories'' = ANY (run.capabilities)',
         'The part of the data''s surroundings that is nearest to each centroid.'),
        ('paths', 'path', 'MultiLineString', '''history'' = ANY (run.capabilities)',
         'The way that each centroid took.')
    ) AS shapes(kind, stored_as, geometry_type, condition, summary) LOOP
        CALL kmeans_store.define_layer(shape.kind, shape.geometry_type, shape.summary, format($query$
            SELECT c.cluster_id AS fid, c.cluster_id, coalesce(n.name, c.name) AS name, c.color,
                   c.size, c.weight, c.radius, c.wcss, c.silhouette, c.jaccard, c.drift,
                   kmeans_store.named(run.spec, c.features) AS features, c.group_name,
                   CASE run.srid WHEN 4326 THEN ST_Segmentize(c.%1$I, 1::float8)
                                 ELSE c.%1$I END AS geom,
                   c.persistence, c.first_time, c.last_time
            FROM kmeans_store.clusters AS c
            LEFT JOIN kmeans_store.names AS n USING (analysis, algorithm, cluster_id)
            WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
              AND NOT ST_IsEmpty(c.%1$I)
        $query$, shape.stored_as), shape.condition, ARRAY['geom', shape.summary], 'kmeans.clusters');
    END LOOP;
END $$;

-- QGIS animates by time alone, so each iteration is given a second.
CALL kmeans_store.define_layer('history', 'Point', 'Each centroid at each iteration.', $$
    SELECT h.iteration * cardinality(h.x) + at.position::integer AS fid, h.iteration, h.step,
           c.cluster_id, c.color, at.size, at.wcss, at.shift,
           timestamp '2000-01-01' + h.iteration * interval '1 second' AS start_time,
           timestamp '2000-01-01' + (h.iteration + 1) * interval '1 second' AS end_time,
           ST_Point(at.x, at.y, run.srid) AS geom
    FROM kmeans_store.history AS h
    CROSS JOIN unnest(h.cluster_id, h.size, h.wcss, h.shift, h.x, h.y) WITH ORDINALITY
        AS at(cluster_id, size, wcss, shift, x, y, position)
    JOIN kmeans_store.clusters AS c USING (analysis, version, algorithm)
    WHERE (h.analysis, h.version, h.algorithm) = (run.analysis, run.version, run.algorithm)
      AND c.cluster_id = at.cluster_id
$$, '''history'' = ANY (run.capabilities)', model => 'kmeans.centroid_history', columns => ARRAY[
    'color', 'Its cluster''s colour, as #rrggbb.',
    'start_time', 'For animation: as many seconds into the year 2000 as the iteration''s number.',
    'end_time', 'A second later.']);
