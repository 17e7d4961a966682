-- What a map needs to know of one result's layers: for QGIS projects, exports and the QGIS plugin.
-- The columns are fields of `Layer` in records.py. With `follows`, the relations are those that
-- follow the current version.
CREATE OR REPLACE FUNCTION kmeans_store.layers_of(run kmeans_store.runs, follows boolean)
RETURNS TABLE (name text, algorithm text, capabilities text[], kind text, geometry_type text,
               srid integer, geodesic boolean, relation text, filter text, columns text[],
               is_empty boolean, within float8)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    this_result CONSTANT text := format('analysis = %L AND version = %s AND algorithm = %L',
                                        run.analysis, run.version, run.algorithm);
    span CONSTANT text[] := regexp_match(run.spec ->> 'within', '^(.*\d)([a-z]+)$');
    unused text[] := '{}';
    layer record;
BEGIN
    IF run.spec ->> 'time' IS NULL THEN
        unused := unused || ARRAY['time', 'first_time', 'last_time'];
    END IF;
    IF 'hierarchy' <> ALL (run.capabilities) THEN
        unused := unused || ARRAY['strength', 'persistence'];
    END IF;
    algorithm := run.algorithm;
    capabilities := run.capabilities;
    srid := run.srid;
    geodesic := run.spec ->> 'space' = 'geodesic';
    filter := CASE WHEN follows THEN '' ELSE this_result END;
    within := span[1]::float8 * extract(epoch FROM ('1' || span[2])::interval);
    FOR layer IN
        SELECT l.*, k.geometry_type = 'Geometry' AS has_shapes,
               format('"kmeans"."map_%s"', l.kind) AS every_version
        FROM kmeans.layers AS l JOIN kmeans_store.layer_kinds AS k ON k.kind = l.kind
        WHERE (l.analysis, l.algorithm) = (run.analysis, run.algorithm)
        ORDER BY l.kind <> 'points', l.kind
    LOOP
        name := layer.name;
        kind := layer.kind;
        geometry_type := CASE WHEN layer.has_shapes THEN kmeans_store.shape_type(run.capabilities)
                              ELSE layer.geometry_type END;
        relation := CASE
            WHEN follows THEN format('"kmeans_layers"."%s"', layer.name)
            WHEN (layer.kind, layer.srid) = ('points', run.srid)  -- Only this has the spatial index.
            THEN format('"kmeans_layers"."%s_point_versions"', run.analysis)
            ELSE layer.every_version END;
        columns := ARRAY(SELECT attname::text FROM pg_attribute
                         WHERE attrelid = layer.every_version::regclass AND attname <> ALL (unused)
                         ORDER BY attnum);
        EXECUTE format('SELECT NOT EXISTS (SELECT FROM %s WHERE %s)', layer.every_version, this_result)
        INTO is_empty;
        RETURN NEXT;
    END LOOP;
END $$;
