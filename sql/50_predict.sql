-- Labelling new points. kmeans_pg/workflows/predict.py does the same for whole tables, and a test
-- holds the two together.

-- A place and its attributes in the coordinates that were clustered; see compute/coordinates/feature_transform.py.
CREATE OR REPLACE FUNCTION kmeans_store.embed(frame jsonb, x float8, y float8, features float8[])
RETURNS float8[] LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    eccentricity_squared CONSTANT float8 := 0.0066943799901413165;
    normal float8;
    point float8[] := ARRAY[x, y];
BEGIN
    IF (frame -> 'geodesic')::boolean THEN
        normal := 6378137 / sqrt(1 - eccentricity_squared * sind(y) ^ 2);
        point := ARRAY[normal * cosd(y) * cosd(x), normal * cosd(y) * sind(x),
                       normal * (1 - eccentricity_squared) * sind(y)];
    END IF;
    IF NOT (frame -> 'locates')::boolean THEN
        point := array_fill(0, ARRAY[cardinality(point)]);
    END IF;
    FOR i IN 1..coalesce(cardinality(features), 0) LOOP
        point := point || (features[i] - (frame -> 'means' -> (i - 1))::float8)
                          * (frame -> 'scales' -> (i - 1))::float8;
    END LOOP;
    RETURN point;
END $$;

-- The squared Euclidean distance, or the Manhattan distance.
CREATE OR REPLACE FUNCTION kmeans_store.separation(a float8[], b float8[], manhattan boolean)
RETURNS float8 LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    total float8 := 0;
BEGIN
    FOR i IN 1..cardinality(a) LOOP
        total := total + CASE WHEN manhattan THEN abs(a[i] - b[i]) ELSE (a[i] - b[i]) * (a[i] - b[i]) END;
    END LOOP;
    RETURN total;
END $$;

-- The longest straight line whose ends are surely within a distance; see compute/coordinates/globe.py.
CREATE OR REPLACE FUNCTION kmeans_store.sure_chord(metres float8) RETURNS float8
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN CASE WHEN metres >= pi() * 6378137 THEN 2.001 * 6378137
            ELSE 2 * 6335439.3272928195 * sin(least(metres / 6335439.3272928195, pi()) / 2) END;

-- A value of `features`. True is 1.
CREATE OR REPLACE FUNCTION kmeans_store.number(value jsonb) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE jsonb_typeof(value) WHEN 'boolean' THEN value::boolean::integer
                                ELSE (value #>> '{}')::float8 END;

-- A metric of the run, or of one of its groups. The name of the group of NULLs is empty.
CREATE OR REPLACE FUNCTION kmeans_store.metric(run kmeans_store.runs, name text, group_name text)
RETURNS float8 LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF group_name IS NULL THEN
        RETURN (SELECT m.value FROM kmeans_store.metrics AS m
                WHERE (m.analysis, m.version, m.algorithm, m.name)
                    = (run.analysis, run.version, run.algorithm, metric.name));
    END IF;
    RETURN (SELECT (g.metrics ->> name)::float8 FROM kmeans_store.groups AS g
            WHERE (g.analysis, g.version, g.algorithm, g.group_name)
                = (run.analysis, run.version, run.algorithm, metric.group_name));
END $$;

-- The cluster for which distance plus any price is least, among those within any --max-radius;
-- see compute/constraints/prediction.py. `weight` is the row's, as it was passed.
CREATE OR REPLACE FUNCTION kmeans_store.cheapest_centroid(
    run kmeans_store.runs, place @postgis@.geometry, attributes float8[], in_group text, weight jsonb
) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    point CONSTANT float8[] := kmeans_store.embed(run.frame, ST_X(place), ST_Y(place), attributes);
    located CONSTANT float8[] := trim_array(point, coalesce(cardinality(attributes), 0));
    manhattan CONSTANT boolean := run.spec ->> 'metric' = 'manhattan';
    reach float8;
    factor float8;
    mean float8;
BEGIN
    IF weight IS NOT NULL THEN
        mean := kmeans_store.metric(run, 'price_weight', in_group);
    END IF;
    IF mean IS NOT NULL THEN
        factor := kmeans_store.number(weight);
        factor := CASE WHEN abs(factor) < 1e100
                       THEN CASE WHEN factor > 0 THEN factor / mean ELSE 1e-9 END END;
    END IF;
    IF run.spec ->> 'max_radius' IS NOT NULL THEN
        reach := kmeans_store.metric(run, 'max_radius', NULL);
        reach := CASE WHEN (run.frame -> 'geodesic')::boolean
                      THEN kmeans_store.sure_chord(reach) ELSE reach END;
    END IF;
    RETURN (SELECT c.cluster_id FROM kmeans_store.clusters AS c
            WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
              AND c.group_name IS NOT DISTINCT FROM nullif(in_group, '')
              AND (reach IS NULL OR kmeans_store.separation(located, c.center, false) <= reach * reach)
            ORDER BY coalesce(factor, 1) * kmeans_store.separation(c.center, point, manhattan)
                     + coalesce(c.price, 0), c.position LIMIT 1);
END $$;

-- A box that holds all that is within a straight distance of a geometry.
CREATE OR REPLACE FUNCTION kmeans_store.search_box(run kmeans_store.runs, geom @postgis@.geometry, straight float8)
RETURNS @postgis@.geometry LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    latitude CONSTANT float8 := greatest(-ST_YMin(geom), ST_YMax(geom));
    dx float8 := straight;
    dy float8 := straight;
BEGIN
    IF NOT (run.frame -> 'locates')::boolean THEN
        dx := 1e30;
        dy := 1e30;
    ELSIF (run.frame -> 'geodesic')::boolean THEN
        dy := degrees(2 * asin(least(1, straight / (2 * 6300000))));
        dx := CASE WHEN latitude + dy < 90 THEN dy / cosd(latitude + dy) ELSE 360 END;
        dx := CASE WHEN greatest(-ST_XMin(geom), ST_XMax(geom)) + dx < 180 THEN dx ELSE 720 END;
    END IF;
    RETURN ST_Expand(ST_SetSRID(geom, run.srid), dx, dy);
END $$;

-- The cluster of the nearest stored point that may label others, among those within a straight
-- distance: a core point, or where there are none any point with weight. `apart` is squared.
CREATE OR REPLACE FUNCTION kmeans_store.nearest_point(
    run kmeans_store.runs, place @postgis@.geometry, features float8[], in_group text,
    straight float8, moment timestamp, OUT cluster integer, OUT apart float8
) LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    within CONSTANT interval := make_interval(secs => kmeans_store.metric(run, 'within', in_group));
BEGIN
    -- A stored point keeps the label that it has.
    EXECUTE format($sql$
        SELECT cluster_id, apart
        FROM (SELECT cluster_id, group_cluster_id, core, weight, time, kmeans_store.separation(
                         kmeans_store.embed($1, ST_X(geom), ST_Y(geom), features), $2, false) AS apart
              FROM (%s) AS assigned
              WHERE %s && $4 AND ($8 IS NULL OR time BETWEEN $7 - $8 AND $7 + $8) OFFSET 0) AS p
        WHERE apart <= $5
          AND (coalesce(core, weight > 0, true) OR apart = 0 AND ($8 IS NULL OR time = $7))
          AND ($6 IS NULL OR coalesce(cluster_id, group_cluster_id) = ANY (ARRAY(
                   SELECT cluster_id FROM kmeans_store.clusters
                   WHERE (analysis, version, algorithm, coalesce(group_name, ''))
                       = (($3).analysis, ($3).version, ($3).algorithm, $6))))
        ORDER BY apart, greatest(time - $7, $7 - time), 1 LIMIT 1
    $sql$, kmeans_store.assigned('(SELECT ($3).*)', run.analysis), kmeans_store.typed_point(run.srid))
    INTO cluster, apart
    USING run.frame, kmeans_store.embed(run.frame, ST_X(place), ST_Y(place), features), run,
          kmeans_store.search_box(run, place, straight), straight * straight, in_group, moment, within;
END $$;

-- The cluster of the nearest core point or shape within eps, and within any span of time.
CREATE OR REPLACE FUNCTION kmeans_store.nearest_core(
    run kmeans_store.runs, geom @postgis@.geometry, place @postgis@.geometry, features float8[],
    in_group text, moment timestamp
) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    eps float8 := kmeans_store.metric(run, 'eps', in_group);
    radius CONSTANT float8 := 6371008.771415059;
BEGIN
    IF (run.frame -> 'geodesic')::boolean AND features IS NULL AND eps < pi() * radius THEN
        eps := 2 * radius * sin(eps / (2 * radius));
    END IF;
    IF kmeans_store.measures_gaps(run) THEN
        RETURN kmeans_store.nearest_shape(run, geom, place, features, in_group, eps, moment);
    END IF;
    RETURN (kmeans_store.nearest_point(run, place, features, in_group, eps, moment)).cluster;
END $$;

-- The cluster of the nearest point, if that is nearer than the eps at which the cluster is born.
-- Such an eps may span the map, so the search starts close by.
CREATE OR REPLACE FUNCTION kmeans_store.nearest_member(
    run kmeans_store.runs, place @postgis@.geometry, features float8[], in_group text
) RETURNS integer LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    births CONSTANT jsonb := (
        SELECT jsonb_object_agg(cluster_id, birth_eps) FROM kmeans_store.clusters AS c
        WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
          AND c.group_name IS NOT DISTINCT FROM nullif(in_group, ''));
    farthest CONSTANT float8 := (SELECT max(value::float8) FROM jsonb_each(births));
    nearest record;
BEGIN
    FOR step IN REVERSE CASE WHEN (run.frame -> 'locates')::boolean THEN 3 ELSE 0 END..0 LOOP
        nearest := kmeans_store.nearest_point(run, place, features, in_group, farthest / 8 ^ step, NULL);
        EXIT WHEN nearest.apart IS NOT NULL;
    END LOOP;
    RETURN CASE WHEN sqrt(nearest.apart) < (births -> nearest.cluster::text)::float8
                THEN nearest.cluster END;
END $$;

-- A time as it is stored: in UTC if the text has a zone, and else as it is written.
CREATE OR REPLACE FUNCTION kmeans_store.moment(written text) RETURNS timestamp
LANGUAGE sql STABLE STRICT PARALLEL SAFE SET TimeZone = 'UTC' RETURN written::timestamptz::timestamp;

-- Whether a row at (0 0), which comes to x and y in the run's space, is a real location: the run
-- skipped no such rows, and the spot is within twice the radius of a cluster.
CREATE OR REPLACE FUNCTION kmeans_store.covers(run kmeans_store.runs, x float8, y float8)
RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM kmeans_store.skipped AS s
        WHERE (s.analysis, s.version, s.reason)
            = (run.analysis, run.version, 'at (0 0), probably a failed geocode')
    ) AND EXISTS (
        SELECT FROM kmeans_store.clusters AS c
        WHERE (c.analysis, c.version, c.algorithm) = (run.analysis, run.version, run.algorithm)
          AND 2 * c.radius + 1e-6 >= CASE WHEN (run.frame -> 'geodesic')::boolean
              THEN ST_Distance(c.geom::geography, ST_Point(x, y, 4326)::geography)
              ELSE ST_Distance(c.geom, ST_Point(x, y, ST_SRID(c.geom))) END);
END $$;

-- Whether a place in `srid` is (0 0): as longitude and latitude, or in the system it was stored in.
CREATE OR REPLACE FUNCTION kmeans_store.is_origin(place @postgis@.geometry, srid integer, stored integer)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
BEGIN
    RETURN srid <> 0 AND EXISTS (
        SELECT FROM (VALUES (4326), (stored)) AS systems(own),
                    kmeans_store.try_place(ST_Point(0, 0, own), false, false, srid) AS origin
        WHERE abs(ST_X(origin) - ST_X(place)) < 1e-6 AND abs(ST_Y(origin) - ST_Y(place)) < 1e-6);
END $$;

CREATE OR REPLACE FUNCTION kmeans.predict(
    analysis text, geom @postgis@.geometry, version integer DEFAULT NULL,
    algorithm text DEFAULT NULL, features jsonb DEFAULT NULL
) RETURNS integer LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, @postgis@, pg_temp AS $$
DECLARE
    run CONSTANT kmeans_store.runs := kmeans_store.find_run(analysis, version, algorithm);
    geodesic CONSTANT boolean := run.frame -> 'geodesic';
    place CONSTANT geometry := kmeans_store.try_place(geom, geodesic, false, run.srid);
    name text;
    attributes float8[];
    in_group text;
    moment timestamp;
    is_by_place CONSTANT boolean := 'contiguous' = ANY (run.capabilities);
BEGIN
    IF NOT run.capabilities && ARRAY['centroids', 'core_points', 'hierarchy', 'contiguous'] THEN
        RAISE feature_not_supported USING HINT = 'Use one that is fitted, such as kmeans.',
            MESSAGE = format('%s cannot label new points', run.algorithm);
    END IF;
    FOR i IN 0..jsonb_array_length(run.spec -> 'features') - 1 LOOP
        EXIT WHEN is_by_place;
        name := run.spec -> 'features' ->> i;
        IF NOT coalesce(features ? name, false) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s also clusters by "%s"', analysis, name),
                HINT = format('Pass features => jsonb_build_object(%L, ...).', name);
        END IF;
        attributes := attributes || kmeans_store.number(features -> name);
    END LOOP;
    name := run.spec ->> 'by';
    IF name IS NOT NULL THEN
        IF NOT coalesce(features ? name, false) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s clusters each "%s" apart', analysis, name),
                HINT = format('Pass features => jsonb_build_object(%L, %I::text).', name, name);
        END IF;
        in_group := coalesce(features ->> name, '');
    END IF;
    name := run.spec ->> 'time';
    IF name IS NOT NULL AND 'time' = ANY (run.capabilities) THEN
        IF NOT coalesce(features ? name, false) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s also clusters by the time in "%s"', analysis, name),
                HINT = format('Pass features => jsonb_build_object(%L, %I).', name, name);
        END IF;
        moment := kmeans_store.moment(features ->> name);
    END IF;
    IF ST_SRID(geom) <> 0 AND run.srid = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no SRID to bring SRID %s to', analysis, ST_SRID(geom)),
            HINT = 'If the coordinates are the same, pass ST_SetSRID(geom, 0).';
    END IF;
    -- What a run would have skipped has no cluster. NaN is greater than every number.
    IF (1e100 > ALL (ARRAY[abs(ST_X(place)), abs(ST_Y(place))] || attributes)
        AND -1e100 < ALL (coalesce(attributes, '{}'))) IS NOT TRUE THEN
        RETURN NULL;
    ELSIF geodesic AND (abs(ST_X(place)) > 360 OR abs(ST_Y(place)) > 90) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is not a longitude and a latitude', ST_AsText(place)),
            HINT = 'Are latitude and longitude swapped, or does the geometry lack its SRID?';
    ELSIF kmeans_store.is_origin(place, run.srid, ST_SRID(geom))
          AND NOT kmeans_store.covers(run, ST_X(place), ST_Y(place)) THEN
        RETURN NULL;
    ELSIF 'core_points' = ANY (run.capabilities) THEN
        RETURN kmeans_store.nearest_core(run, geom, place, attributes, in_group, moment);
    ELSIF is_by_place THEN
        RETURN kmeans_store.nearest_area(run, geom, place, in_group);
    ELSIF 'hierarchy' = ANY (run.capabilities) THEN
        RETURN kmeans_store.nearest_member(run, place, attributes, in_group);
    END IF;
    RETURN kmeans_store.cheapest_centroid(
        run, place, attributes, in_group, features -> (run.spec ->> 'weight'));
END $$;

COMMENT ON FUNCTION kmeans.predict(text, @postgis@.geometry, integer, text, jsonb) IS
    'The cluster of a new geometry: that of the nearest centroid (with its price, under limits), '
    'for DBSCAN of the nearest core point or shape within eps, and for HDBSCAN of the nearest point. '
    'For contiguous zones it is the zone that the geometry lies in or is nearest to. '
    'Pass any --features, --by and --time column in features, and under a limit on size any --weight. '
    'NULL is noise, a point '
    'beyond --max-radius or of an unknown group, a geometry or feature that is missing, a '
    'geometry that cannot be transformed, or a failed geocode at (0 0).';

CREATE OR REPLACE FUNCTION kmeans.predict(
    analysis text, geom @postgis@.geography, version integer DEFAULT NULL,
    algorithm text DEFAULT NULL, features jsonb DEFAULT NULL
) RETURNS integer LANGUAGE sql STABLE RETURN kmeans.predict(
    analysis, CASE WHEN @postgis@.GeometryType(geom) <> 'POINT'
                    AND (SELECT kmeans_store.measures_gaps(run) OR run.capabilities @> '{contiguous,shapes}'
                         FROM kmeans_store.find_run(analysis, version, algorithm) AS run)
                   THEN kmeans_store.with_great_circles(geom::@postgis@.geometry)
                   ELSE kmeans_store.try_place(geom::@postgis@.geometry, false, true, 0) END,
    version, algorithm, features);

COMMENT ON FUNCTION kmeans.predict(text, @postgis@.geography, integer, text, jsonb) IS
    'The cluster of a new geography.';

-- Without these two, a literal, NULL or bytes would suit both of the others.
CREATE OR REPLACE FUNCTION kmeans.predict(
    analysis text, geom text, version integer DEFAULT NULL,
    algorithm text DEFAULT NULL, features jsonb DEFAULT NULL
) RETURNS integer LANGUAGE sql STABLE
RETURN kmeans.predict(analysis, geom::@postgis@.geometry, version, algorithm, features);

COMMENT ON FUNCTION kmeans.predict(text, text, integer, text, jsonb) IS
    'The cluster of a new geometry that is given as text, such as SRID=4326;POINT(-97.7 30.3).';

CREATE OR REPLACE FUNCTION kmeans.predict(
    analysis text, geom bytea, version integer DEFAULT NULL,
    algorithm text DEFAULT NULL, features jsonb DEFAULT NULL
) RETURNS integer LANGUAGE sql STABLE
RETURN kmeans.predict(analysis, geom::@postgis@.geometry, version, algorithm, features);

COMMENT ON FUNCTION kmeans.predict(text, bytea, integer, text, jsonb) IS
    'The cluster of a new geometry that is given as well-known binary.';
