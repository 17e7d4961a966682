-- Labelling new geometries by their gaps to a version's shapes, as compute/shapes/ does.

-- A point, a line or a polygon of one ring, in degrees and with no edge that jumps across the map.
-- A ring that goes round the globe encloses the nearer pole. See compute/shapes/cleaning.py.
CREATE OR REPLACE FUNCTION kmeans_store.unwrap_ring(ring @postgis@.geometry, is_area boolean)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    longest CONSTANT float8 := CASE WHEN is_area THEN 269.9 ELSE 180 END;
    line geometry;
    widest float8;
    pole float8;
BEGIN
    SELECT ST_MakeLine(ST_Translate(geom, -360 * turns, 0) ORDER BY path), max(abs(step)),
           90 * sign(avg(ST_Y(geom)))
    INTO line, widest, pole
    FROM (SELECT *, sum(CASE WHEN abs(step) > longest THEN round(step / 360) ELSE 0 END)
                    OVER (ORDER BY path) AS turns
          FROM (SELECT geom, path, ST_X(geom) - lag(ST_X(geom)) OVER (ORDER BY path) AS step
                FROM ST_DumpPoints(ring)) AS steps) AS vertices;
    IF NOT is_area THEN
        RETURN coalesce(CASE WHEN widest IS NOT NULL THEN line END, ring);
    ELSIF widest > 359.999 AND (NOT ST_IsClosed(line) OR ST_XMax(line) - ST_XMin(line) < 1e-9) THEN
        RETURN ring;
    ELSIF NOT ST_IsClosed(line) THEN
        line := ST_MakeLine(ARRAY[line, ST_Point(ST_X(ST_EndPoint(line)), pole, ST_SRID(line)),
                                  ST_Point(ST_X(ST_StartPoint(line)), pole, ST_SRID(line)),
                                  ST_StartPoint(line)]);
    END IF;
    RETURN ST_MakePolygon(line);
END $$;

-- A connected shape, with what lies beyond 180 degrees moved to the other side of the map.
CREATE OR REPLACE FUNCTION kmeans_store.fold(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
    SELECT ST_Union(ST_CollectionExtract(ST_Intersection(
               ST_Translate(valid, -360 * turn, 0), ST_MakeEnvelope(-180, -91, 180, 91, ST_SRID(shape))),
               ST_Dimension(valid) + 1))
    FROM ST_MakeValid(shape) AS valid,
         generate_series(floor((ST_XMin(shape) + 180) / 360)::integer,
                         floor((ST_XMax(shape) + 180) / 360)::integer) AS turn
$$;

-- A shape that was stored as geography, with its great circles as short straight edges.
CREATE OR REPLACE FUNCTION kmeans_store.with_great_circles(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
    SELECT CASE WHEN greatest(ST_XMax(shape) - ST_XMin(shape), ST_YMax(shape) - ST_YMin(shape)) < 0.1
                THEN shape ELSE ST_Segmentize(ST_Force2D(shape)::geography, 10000)::geometry END
$$;

-- A geometry as a version in `srid` would store it.
CREATE OR REPLACE FUNCTION kmeans_store.as_stored(shape @postgis@.geometry, geodesic boolean, srid integer)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
BEGIN
    shape := ST_SetSRID(kmeans_store.transform(ST_ForceSFS(ST_Force2D(shape)), srid), srid);
    IF geodesic AND (ST_XMin(shape) < -180 OR ST_XMax(shape) > least(180, ST_XMin(shape) + 180)) THEN
        RETURN (SELECT ST_Union(CASE WHEN ST_Dimension(part.geom) < 2
                    THEN kmeans_store.fold(kmeans_store.unwrap_ring(part.geom, false))
                    ELSE (SELECT coalesce(ST_Difference((array_agg(area ORDER BY path))[1],
                                                        ST_Union(area) FILTER (WHERE path[1] > 0)),
                                          ST_Union(area))
                          FROM ST_DumpRings(part.geom),
                               kmeans_store.fold(kmeans_store.unwrap_ring(geom, true)) AS area) END)
                FROM ST_Dump(shape) AS part WHERE NOT ST_IsEmpty(part.geom));
    END IF;
    RETURN CASE WHEN (ST_IsValidDetail(shape)).valid THEN shape
                ELSE (SELECT ST_UnaryUnion(ST_Collect(ST_MakeValid(geom))) FROM ST_Dump(shape)) END;
END $$;

-- The straight distance between the ends of a line in degrees.
CREATE OR REPLACE FUNCTION kmeans_store.chord(line @postgis@.geometry)
RETURNS float8 LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    globe CONSTANT jsonb := '{"geodesic": true, "locates": true}';
    a CONSTANT geometry := ST_StartPoint(line);
    b CONSTANT geometry := ST_EndPoint(line);
BEGIN
    RETURN sqrt(kmeans_store.separation(kmeans_store.embed(globe, ST_X(a), ST_Y(a), NULL),
                                        kmeans_store.embed(globe, ST_X(b), ST_Y(b), NULL), false));
END $$;

-- The straight distance between two stored shapes in degrees. See compute/shapes/gaps.py.
CREATE OR REPLACE FUNCTION kmeans_store.gap(a @postgis@.geometry, b @postgis@.geometry)
RETURNS float8 LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    degrees CONSTANT text := '+proj=longlat +datum=WGS84';
    plane text;
    latitude float8;
    scale float8;
    line geometry;
    gap float8;
BEGIN
    FOR shift IN -360..360 BY 360 LOOP
        CONTINUE WHEN greatest(ST_XMin(a) - ST_XMax(b) - shift, ST_XMin(b) + shift - ST_XMax(a)) > 180;
        latitude := (greatest(ST_YMin(a), ST_YMin(b)) + least(ST_YMax(a), ST_YMax(b))) / 2;
        FOR pass IN 1..2 LOOP
            scale := cosd(least(abs(latitude), 89.99));
            scale := scale * (1 + 0.006739496742276434 * scale ^ 2);
            line := ST_Scale(ST_ShortestLine(ST_Scale(a, scale, 1),
                                             ST_Scale(ST_Translate(b, shift, 0), scale, 1)), 1 / scale, 1);
            gap := least(gap, kmeans_store.chord(line));
            IF gap < 0.01 THEN
                RETURN 0;
            END IF;
            EXIT WHEN abs(latitude - (ST_YMin(line) + ST_YMax(line)) / 2) < 0.01;
            latitude := (ST_YMin(line) + ST_YMax(line)) / 2;
        END LOOP;
        IF abs(latitude) > 30 AND radians(ST_XMax(line) - ST_XMin(line)) * sind(abs(latitude)) > 0.02
           AND least(latitude * ST_YMin(a), latitude * ST_YMax(a), latitude * ST_YMin(b),
                     latitude * ST_YMax(b)) > -89 * abs(latitude) THEN
            plane := format('+proj=stere +datum=WGS84 +lat_0=%s', 90 * sign(latitude));
            gap := least(gap, kmeans_store.chord(ST_Transform(ST_ShortestLine(
                ST_Transform(ST_Segmentize(a, 0.25), degrees, plane),
                ST_Transform(ST_Segmentize(b, 0.25), degrees, plane)), plane, degrees)));
        END IF;
    END LOOP;
    RETURN gap;
END $$;

CREATE OR REPLACE FUNCTION kmeans_store.measures_gaps(run kmeans_store.runs) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN run.capabilities @> ARRAY['core_points', 'shapes'] AND (run.frame -> 'locates')::boolean;

-- The cluster of the nearest core shape within a straight distance, as `nearest_point` finds it for
-- points. `place` is the new shape's centroid. A gap is slow to measure, so the search starts close by.
CREATE OR REPLACE FUNCTION kmeans_store.nearest_shape(
    run kmeans_store.runs, geom @postgis@.geometry, place @postgis@.geometry, features float8[],
    in_group text, straight float8, moment timestamp
) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    geodesic CONSTANT boolean := run.frame -> 'geodesic';
    shape CONSTANT geometry := kmeans_store.as_stored(geom, geodesic, run.srid);
    within CONSTANT interval := make_interval(secs => kmeans_store.metric(run, 'within', in_group));
    layer CONSTANT kmeans_store.layers := ROW(
        run.analysis, run.algorithm, 'shapes', NULL, run.srid, kmeans_store.shape_type(run.capabilities));
    radius float8;
    nearest record;
BEGIN
    FOREACH radius IN ARRAY ARRAY[0, straight / 16, straight] LOOP
        -- A stored shape keeps the label that it has.
        EXECUTE format($sql$
            SELECT cluster_id, apart
            FROM (SELECT *, %s ^ 2 + unlike AS apart
                  FROM (SELECT cluster_id, core, time, geom, shape, features,
                               ST_OrderingEquals(shape, $9) AND ($8 IS NULL OR time = $7) AS is_same,
                               kmeans_store.separation(kmeans_store.embed($1, 0, 0, features),
                                                       kmeans_store.embed($1, 0, 0, $10), false) AS unlike
                        FROM (%s) AS assigned
                        WHERE %s && $4 AND ($8 IS NULL OR time BETWEEN $7 - $8 AND $7 + $8)
                          AND ($6 IS NULL OR cluster_id = ANY (ARRAY(
                                   SELECT cluster_id FROM kmeans_store.clusters
                                   WHERE (analysis, version, algorithm, coalesce(group_name, ''))
                                       = (($3).analysis, ($3).version, ($3).algorithm, $6))))
                        OFFSET 0) AS near
                  WHERE unlike <= $5 AND (core OR is_same AND unlike = 0) OFFSET 0) AS p
            WHERE apart <= $5
            ORDER BY apart, NOT is_same,
                     kmeans_store.separation(kmeans_store.embed($1, ST_X(geom), ST_Y(geom), features), $2, false),
                     greatest(time - $7, $7 - time), kmeans_store.embed($1, ST_X(geom), ST_Y(geom), features), time
            LIMIT 1
        $sql$, CASE WHEN geodesic THEN 'kmeans_store.gap(shape, $9)' ELSE 'ST_Distance(shape, $9)' END,
               kmeans_store.assigned('(SELECT ($3).*)', run.analysis),
               kmeans_store.typed_shape(layer, 'ST_Multi(shape)'))
        INTO nearest
        USING run.frame, kmeans_store.embed(run.frame, ST_X(place), ST_Y(place), features), run,
              kmeans_store.search_box(run, shape, radius + 0.01 * geodesic::integer), radius * radius,
              in_group, moment, within, shape, features;
        EXIT WHEN nearest.apart IS NOT NULL OR radius = straight;
    END LOOP;
    RETURN nearest.cluster_id;
END $$;
