-- Labelling new geometries by contiguous zones, as compute/zones/prediction.py does.

-- The zone of the nearest stored point, or of the stored shape that a geometry lies in or is nearest
-- to. Of overlapping shapes it takes the one whose centroid is nearest to `place`, that of the geometry.
CREATE OR REPLACE FUNCTION kmeans_store.nearest_area(
    run kmeans_store.runs, geom @postgis@.geometry, place @postgis@.geometry, in_group text
) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    geodesic CONSTANT boolean := run.frame -> 'geodesic';
    has_shapes CONSTANT boolean := 'shapes' = ANY (run.capabilities);
    layer CONSTANT kmeans_store.layers := ROW(
        run.analysis, run.algorithm, 'shapes', NULL, run.srid, kmeans_store.shape_type(run.capabilities));
    spot geometry := ST_SetSRID(place, run.srid);
    zones integer[];
    radius float8;
    step float8;
    nearest record;
BEGIN
    SELECT array_agg(cluster_id), greatest(avg(c.radius / sqrt(size)), 1e-6) INTO zones, step
    FROM kmeans_store.clusters AS c
    WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
      AND c.group_name IS NOT DISTINCT FROM nullif(in_group, '');
    IF zones IS NULL THEN
        RETURN NULL;
    ELSIF has_shapes THEN
        spot := ST_PointOnSurface(kmeans_store.as_stored(geom, geodesic, run.srid));
    END IF;
    run.frame := run.frame || '{"locates": true}';  -- Zones are on the map, whatever was clustered.
    radius := CASE WHEN has_shapes THEN 0 ELSE step END;
    LOOP
        EXECUTE format($sql$
            SELECT cluster_id, %s AS gap
            FROM (SELECT cluster_id, shape, sqrt(kmeans_store.separation(
                             kmeans_store.embed($1, ST_X(geom), ST_Y(geom), NULL), $2, false)) AS apart
                  FROM (%s) AS assigned WHERE %s && $4 AND cluster_id = ANY ($5) OFFSET 0) AS near
            ORDER BY gap, apart, cluster_id LIMIT 1
        $sql$, CASE WHEN NOT has_shapes THEN 'apart' WHEN geodesic THEN 'kmeans_store.gap(shape, $6)'
                    ELSE 'ST_Distance(shape, $6)' END,
               kmeans_store.assigned('(SELECT ($3).*)', run.analysis),
               CASE WHEN has_shapes THEN kmeans_store.typed_shape(layer, 'ST_Multi(shape)')
                    ELSE kmeans_store.typed_point(run.srid) END)
        INTO nearest
        USING run.frame, kmeans_store.embed(run.frame, ST_X(place), ST_Y(place), NULL), run,
              kmeans_store.search_box(run, spot, radius), zones, spot;
        EXIT WHEN nearest.gap <= radius OR radius > 1e101;
        radius := coalesce(nearest.gap, greatest(2 * radius, step));
    END LOOP;
    RETURN nearest.cluster_id;
END $$;
