-- The point that stands for a shape, for runs and for predict alike.

-- A shape in another system, or NULL if that gives nonsense: PROJ answers for many coordinates that
-- are not on the Earth. Only y has to come back, as x may go round the world. See store/reprojection.py.
CREATE OR REPLACE FUNCTION kmeans_store.transform(shape @postgis@.geometry, srid integer)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    there geometry;
    back geometry;
BEGIN
    IF ST_SRID(shape) IN (0, srid) OR ST_IsEmpty(shape) THEN
        RETURN shape;
    ELSIF greatest(-ST_XMin(shape), ST_XMax(shape), -ST_YMin(shape), ST_YMax(shape)) > 7e7 THEN
        RETURN NULL;
    END IF;
    there := ST_Transform(shape, srid);
    back := ST_Transform(there, ST_SRID(shape));
    RETURN CASE WHEN abs(ST_YMin(back) - ST_YMin(shape)) <= 1000
                 AND abs(ST_YMax(back) - ST_YMax(shape)) <= 1000 THEN there END;
END $$;

-- The x and y of the vertices of a line or point in well-known binary, brought to another system.
-- They are big-endian doubles, and NaN where PROJ fails. Only a line that fails is taken apart.
CREATE OR REPLACE FUNCTION kmeans_store.transform_vertices(wkb bytea, source integer, target integer)
RETURNS bytea LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    line CONSTANT geometry := ST_GeomFromWKB(wkb, source);
    is_point CONSTANT boolean := GeometryType(line) = 'POINT';
BEGIN
    RETURN substr(ST_AsBinary(ST_Transform(line, target), 'XDR'), CASE WHEN is_point THEN 6 ELSE 10 END);
EXCEPTION WHEN internal_error THEN
    IF SQLERRM LIKE '%spatial_ref_sys%' THEN  -- An unknown SRID is not the fault of one point.
        RAISE;
    ELSIF is_point THEN
        RETURN point_send(point '(NaN,NaN)');
    END IF;
    RETURN (SELECT string_agg(kmeans_store.transform_vertices(ST_AsBinary(geom), source, target), ''::bytea
                              ORDER BY path)
            FROM ST_DumpPoints(line));
END $$;

-- The centroid in the plane. ST_Centroid counts one half of a bow tie as negative area, and an
-- overlap twice, so invalid polygons are repaired first.
CREATE OR REPLACE FUNCTION kmeans_store.planar_centroid(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    centroid geometry;
BEGIN
    IF ST_Dimension(shape) = 2 AND NOT (ST_IsValidDetail(shape)).valid THEN
        shape := (SELECT ST_UnaryUnion(ST_Collect(ST_MakeValid(geom))) FROM ST_Dump(shape));
    END IF;
    centroid := ST_Centroid(shape);
    -- The area of a sliver may be no more than rounding error.
    RETURN CASE WHEN centroid && shape THEN centroid ELSE ST_Centroid(ST_Points(shape)) END;
END $$;

-- The centroid of a shape in degrees, in an equal-area projection around it. Edges should be short.
CREATE OR REPLACE FUNCTION kmeans_store.equal_area_centroid(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    degrees CONSTANT text := '+proj=longlat +datum=WGS84';
    centroid geometry := ST_Centroid(ST_Points(shape)::geography);
    plane text;
BEGIN
    FOR pass IN 1..2 LOOP
        plane := format('+proj=laea +datum=WGS84 +lon_0=%s +lat_0=%s',
                        round(ST_X(centroid)::numeric, 6), round(ST_Y(centroid)::numeric, 6));
        centroid := ST_Transform(
            kmeans_store.planar_centroid(ST_Transform(shape, degrees, plane)), plane, degrees);
    END LOOP;
    RETURN centroid;
END $$;

-- A shape in degrees, with 360 added to some longitudes so that its widest gap lies outside it.
-- An edge that spans more than `longest` degrees goes the other way round the globe.
-- NULL if the shape has no gap.
CREATE OR REPLACE FUNCTION kmeans_store.unwrap(shape @postgis@.geometry, longest float8)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    west CONSTANT float8 := ST_XMin(shape);
    cut float8;
BEGIN
    IF ST_XMax(shape) - west <= 180 THEN
        RETURN shape;
    END IF;
    WITH vertices AS (
        SELECT ST_X(geom) AS x,
               lag(ST_X(geom)) OVER (PARTITION BY trim_array(path, 1) ORDER BY path) AS before
        FROM ST_DumpPoints(shape)
    ), edges AS (
        SELECT least(x, before) AS low, greatest(x, before) AS high FROM vertices
    ), spans AS (
        SELECT low, high FROM edges WHERE high - low <= longest
        UNION ALL SELECT west, low FROM edges WHERE high - low > longest
        UNION ALL SELECT high, west + 360 FROM edges WHERE high - low > longest
        UNION ALL SELECT west + 360, west + 360
    ), gaps AS (
        SELECT max(high) OVER (ORDER BY low ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS low,
               low AS high
        FROM spans
    )
    SELECT (low + high) / 2 INTO cut FROM gaps WHERE high > low ORDER BY high - low DESC, low LIMIT 1;
    -- ST_ShiftLongitude moves both what is below 0 and what is above 180. Let it find only one.
    cut := cut - CASE WHEN cut - west <= 180 THEN 180 ELSE 0 END;
    shape := ST_Translate(ST_ShiftLongitude(ST_Translate(shape, -cut, 0)), cut, 0);
    -- A box from -180 to 180 goes all the way round, and not nowhere.
    RETURN CASE WHEN ST_XMax(shape) - ST_XMin(shape) > 1e-9 THEN shape END;
END $$;

-- The centroid of a shape whose edges are great circles. ST_Centroid of a geography is wrong for
-- polygons that are concave or have holes or several parts, as it takes no area as negative.
CREATE OR REPLACE FUNCTION kmeans_store.spherical_centroid(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    flat CONSTANT geometry := CASE ST_Dimension(shape) WHEN 2 THEN kmeans_store.unwrap(shape, 180) END;
BEGIN
    IF greatest(ST_XMax(flat) - ST_XMin(flat), ST_YMax(flat) - ST_YMin(flat)) < 0.1 THEN
        RETURN kmeans_store.planar_centroid(flat);  -- Within a few metres, and much faster.
    ELSIF ST_Dimension(shape) = 1 AND ST_Length(shape::geography) = 0 THEN
        RETURN ST_Centroid(ST_Points(shape)::geography);
    ELSIF ST_Dimension(shape) < 2 OR ST_NRings(flat) = 1 AND (ST_IsValidDetail(flat)).valid
                                     AND ST_Area(flat) > (1 - 1e-9) * ST_Area(ST_ConvexHull(flat)) THEN
        RETURN ST_Centroid(shape::geography);
    END IF;
    RETURN kmeans_store.equal_area_centroid(ST_Segmentize(shape::geography, 20000)::geometry);
END $$;

-- The centroid of a shape whose edges are straight in longitude and latitude.
CREATE OR REPLACE FUNCTION kmeans_store.lonlat_centroid(shape @postgis@.geometry)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    width CONSTANT float8 := ST_XMax(shape) - ST_XMin(shape);
    flat geometry;
BEGIN
    IF width <= 180 OR width > 361 OR greatest(-ST_YMin(shape), ST_YMax(shape)) > 90 + 1e-7 THEN
        RETURN kmeans_store.planar_centroid(shape);
    ELSIF ST_Dimension(shape) = 0 THEN
        RETURN kmeans_store.spherical_centroid(shape);
    END IF;
    -- A line takes the short way. A box may well be wider than half the world.
    flat := kmeans_store.unwrap(shape, CASE ST_Dimension(shape) WHEN 1 THEN 180 ELSE 269.9 END);
    IF ST_XMax(flat) - ST_XMin(flat) <= 270 OR ST_YMin(shape) * ST_YMax(shape) <= 0 THEN
        RETURN kmeans_store.planar_centroid(coalesce(flat, shape));
    END IF;
    -- It lies around a pole. If it runs from one side of the map to the other, edges follow parallels.
    RETURN kmeans_store.equal_area_centroid(
        ST_SnapToGrid(CASE WHEN width > 359.9 THEN ST_Segmentize(shape, 1) ELSE shape END, 1 / 2 ^ 20));
END $$;

-- The point that stands for a shape. If `geodesic`, it is in EPSG:4326, unless the shape has no SRID.
-- The edges of a `spherical` shape, one that was stored as geography, are great circles.
-- NULL if the shape transforms to nonsense.
CREATE OR REPLACE FUNCTION kmeans_store.place(
    shape @postgis@.geometry, geodesic boolean, spherical boolean
) RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    plain geometry := ST_ForceSFS(ST_Force2D(shape));
    degrees geometry;
    middle float8;
    centroid geometry;
BEGIN
    IF ST_IsEmpty(plain) THEN
        RETURN ST_Centroid(plain);
    ELSIF GeometryType(plain) = 'GEOMETRYCOLLECTION' THEN  -- Only its highest dimension has weight.
        plain := (SELECT ST_Collect(geom ORDER BY path) FROM ST_Dump(plain) WHERE NOT ST_IsEmpty(geom)
                  GROUP BY ST_Dimension(geom) ORDER BY ST_Dimension(geom) DESC LIMIT 1);
    END IF;
    IF NOT ST_Length(plain) + ST_Perimeter(plain) + abs(ST_XMax(plain)) + abs(ST_XMin(plain))
           + abs(ST_YMax(plain)) + abs(ST_YMin(plain)) < 1e100 THEN  -- NaN is greater than that too.
        RETURN ST_Point('Infinity', 'Infinity');
    ELSIF NOT geodesic AND NOT spherical THEN
        RETURN kmeans_store.planar_centroid(plain);
    END IF;
    degrees := CASE WHEN geodesic THEN kmeans_store.transform(plain, 4326) ELSE plain END;
    IF GeometryType(degrees) = 'POINT' THEN
        RETURN degrees;
    ELSIF ST_SRID(degrees) <> ST_SRID(plain) AND NOT spherical
          AND ST_XMax(degrees) - ST_XMin(degrees) > 180 THEN
        -- A polar or Pacific projection is not cut at the antimeridian, so it shows the shape whole.
        middle := (ST_YMin(degrees) + ST_YMax(degrees)) / 2;
        IF ST_Length(ST_Transform(ST_MakeLine(ST_Point(179.999999, middle, 4326),
                                              ST_Point(-179.999999, middle, 4326)), ST_SRID(plain)))
           < ST_Length(ST_BoundingDiagonal(plain)) / 10 THEN
            RETURN ST_Transform(kmeans_store.planar_centroid(plain), 4326);
        END IF;
    END IF;
    centroid := CASE WHEN spherical THEN kmeans_store.spherical_centroid(degrees)
                     ELSE kmeans_store.lonlat_centroid(degrees) END;
    IF abs(ST_X(centroid)) > 180 AND ST_XMin(degrees) >= -360 AND ST_XMax(degrees) <= 361 THEN
        centroid := ST_Translate(centroid, -360 * round(ST_X(centroid) / 360), 0);
    END IF;
    RETURN ST_SetSRID(centroid, ST_SRID(degrees));
END $$;

-- The same, brought to any `srid` but 0, and NULL also where PROJ fails. To catch that failure takes
-- a subtransaction, which a parallel query cannot have.
CREATE OR REPLACE FUNCTION kmeans_store.try_place(
    shape @postgis@.geometry, geodesic boolean, spherical boolean, srid integer
) RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
BEGIN
    shape := kmeans_store.place(shape, geodesic, spherical);
    RETURN CASE WHEN srid = 0 THEN shape ELSE kmeans_store.transform(shape, srid) END;
EXCEPTION WHEN internal_error THEN
    IF SQLERRM LIKE '%spatial_ref_sys%' THEN
        RAISE;
    END IF;
    RETURN NULL;
END $$;
