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

-- Two kinds are the rows themselves.
DO $$
DECLARE
    rows record;
BEGIN
    FOR rows IN SELECT * FROM (VALUES
        ('points', 'p.geom', 'Point', 'true', 'Each point, with its cluster.', '{}'::text[]),
        ('shapes', 'ST_Multi(p.shape)', 'Geometry', '''shapes'' = ANY (run.capabilities)',
         'Each line or polygon, with its cluster.',
         ARRAY['geom', 'Its shape in the version''s SRID, repaired if it was invalid.'])
    ) AS kinds(kind, geom, geometry_type, condition, summary, columns) LOOP
        CALL kmeans_store.define_layer(rows.kind, rows.geometry_type, rows.summary, format($query$
            SELECT p.point AS fid, p.source_id, coalesce(p.label, p.source_id) AS label,
                   p.cluster_id,
                   (SELECT names FROM kmeans_store.legend(run)) ->> p.cluster_id::text AS cluster_name,
                   coalesce((SELECT colors FROM kmeans_store.legend(run)) ->> p.cluster_id::text,
                            '#9e9e9e') AS color,
                   p.distance, p.silhouette, p.role, p.confidence, p.weight,
                   kmeans_store.named(run.spec, p.features) AS features, %s AS geom, p.strength, p.time
            FROM points AS p WHERE %s
        $query$, rows.geom, rows.condition), rows.condition, rows.columns || ARRAY[
            'label', 'What maps call it: its --label, such as the station''s name, or else its id.',
            'cluster_name', 'Its cluster''s name, if that has one.',
            'color', 'Its cluster''s colour, as #rrggbb. Noise is grey.'], 'kmeans.assignments');
    END LOOP;
END $$;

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

-- A shape that meets no other of its cluster is not stored again in the cluster's `zone`.
-- OFFSET keeps the planner from collecting the shapes once for each cluster.
CALL kmeans_store.define_layer('zones', 'Geometry', 'Each cluster''s shapes, dissolved into one.', $$
    SELECT c.cluster_id AS fid, c.cluster_id, coalesce(c.given_name, c.name) AS name, c.color,
           c.size, c.weight, c.radius, c.wcss, c.silhouette, c.jaccard, c.drift,
           kmeans_store.named(run.spec, c.features) AS features, c.group_name,
           ST_Multi(ST_CollectionExtract(z.shape)) AS geom, c.persistence, c.first_time, c.last_time
    FROM (SELECT cluster_id, ST_Collect(shape) AS shape
          FROM (SELECT cluster_id, CASE WHEN run.srid = 4326 AND 'shapes' <> ALL (run.capabilities)
                                        THEN ST_Segmentize(zone, 1::float8) ELSE zone END
                FROM kmeans_store.clusters AS c
                WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
                  AND NOT ST_IsEmpty(zone)
                UNION ALL SELECT cluster_id, shape FROM points
                WHERE stands_alone AND 'shapes' = ANY (run.capabilities)) AS parts(cluster_id, shape)
          GROUP BY cluster_id) AS z,
    LATERAL (SELECT c.*, n.name AS given_name FROM kmeans_store.clusters AS c
             LEFT JOIN kmeans_store.names AS n USING (analysis, algorithm, cluster_id)
             WHERE (c.analysis, c.version, c.algorithm, c.cluster_id)
                 = (run.analysis, run.version, run.algorithm, z.cluster_id) OFFSET 0) AS c
$$, 'run.capabilities && ARRAY[''shapes'', ''zones'']', model => 'kmeans.clusters', columns => ARRAY[
    'geom', 'Its shapes, dissolved. For a contiguous zone of points, the area nearest to them.']);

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
