-- Map layers: a view in kmeans_layers for each analysis, algorithm and kind of layer.
--
-- A view finds the current version by itself, so publishing replaces none and waits for no reader.
-- The kinds are registered with `define_layer`; see the next file.

CALL kmeans_store.set_policy('kmeans_store.layers', 'readers',
    'FOR SELECT USING (analysis IN (SELECT analysis FROM kmeans_store.analyses))');

CREATE OR REPLACE VIEW kmeans.layers WITH (security_invoker) AS
SELECT analysis, algorithm, kind, name, coalesce(l.geometry_type, k.geometry_type) AS geometry_type,
       l.srid, k.summary
FROM kmeans_store.layers AS l
JOIN kmeans_store.layer_kinds AS k USING (kind);

CALL kmeans_store.describe('kmeans.layers', 'The views in schema kmeans_layers.', ARRAY[
    'kind', 'Such as points or outlines. kmeans.map_KIND has the same for every version.',
    'name', 'The view''s name.',
    'geometry_type', 'Point, MultiPoint, MultiLineString or MultiPolygon; or Geometry for mixed shapes.',
    'srid', 'The SRID of its geometries.',
    'summary', 'What it shows.']);

-- Opaque to the planner, which would otherwise plan three tables and their policies for each window
-- of a map, and might search every version before it picks the current one.
CREATE OR REPLACE FUNCTION kmeans_store.current_run(analysis text, algorithm text)
RETURNS kmeans_store.runs LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN (SELECT r FROM kmeans_store.runs AS r
            WHERE (r.analysis, r.algorithm) = ($1, $2) AND r.is_current);
END $$;

-- A FROM clause with a kind's query as `layer`, given what stands for `run`. `analysis` is as in
-- `assigned`.
CREATE OR REPLACE FUNCTION kmeans_store.layer_source(query text, run text, analysis text)
RETURNS text LANGUAGE sql STABLE RETURN format(
    '%s AS run, LATERAL (WITH points AS NOT MATERIALIZED (%s) %s) AS layer',
    run, kmeans_store.assigned('(SELECT run.*)', analysis), kmeans_store.qualified(query));

-- Such as texas_kmeans_points: cut to fit 63 bytes, and numbered if another layer has that name.
CREATE OR REPLACE FUNCTION kmeans_store.free_layer_name(analysis text, algorithm text, kind text)
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stem CONSTANT text := analysis || '_'
        || regexp_replace(lower(algorithm COLLATE "C"), '[^a-z0-9]+', '_', 'g');
    ending text := '_' || kind;
    candidate text;
    attempt integer := 1;
BEGIN
    LOOP
        candidate := rtrim(left(stem, 63 - length(ending)), '_') || ending;
        EXIT WHEN to_regclass(format('kmeans_layers.%I', candidate)) IS NULL
              AND NOT EXISTS (SELECT FROM kmeans_store.layers WHERE name = candidate);
        attempt := attempt + 1;
        ending := format('_%s_%s', attempt, kind);
    END LOOP;
    RETURN candidate;
END $$;

-- The type of a result's shapes, which is that of its layers whose kind has the type Geometry.
CREATE OR REPLACE FUNCTION kmeans_store.shape_type(capabilities text[]) RETURNS text
LANGUAGE sql IMMUTABLE RETURN (
    SELECT CASE WHEN count(*) > 1 THEN 'Geometry' ELSE coalesce(min(type), 'MultiPolygon') END
    FROM (VALUES ('multipoints', 'MultiPoint'), ('lines', 'MultiLineString'),
                 ('polygons', 'MultiPolygon')) AS types(capability, type)
    WHERE capability = ANY (capabilities));

-- A multi-part geometry as such a layer has it. The index of shapes is on this expression, so it
-- must not fail on the shapes of a version that has another type.
CREATE OR REPLACE FUNCTION kmeans_store.typed_shape(layer kmeans_store.layers, shape text)
RETURNS text LANGUAGE sql STABLE RETURN kmeans_store.qualified(format(
    CASE layer.geometry_type WHEN 'Geometry' THEN 'ST_SetSRID(%1$s, %3$s)::geometry(%2$s, %3$s)'
    ELSE 'ST_SetSRID(ST_CollectionExtract(%1$s, %4$s), %3$s)::geometry(%2$s, %3$s)' END,
    shape, layer.geometry_type, layer.srid,
    array_position(ARRAY['MultiPoint', 'MultiLineString', 'MultiPolygon'], layer.geometry_type)));

-- As `index_points`, for the layers of shapes.
CREATE OR REPLACE PROCEDURE kmeans_store.index_shapes(name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET max_parallel_maintenance_workers = 0 AS $$
DECLARE
    typed text;
    brin text;
BEGIN
    FOR typed IN SELECT DISTINCT kmeans_store.typed_shape(l, 'ST_Multi(shape)')
                 FROM kmeans_store.layers AS l WHERE (l.analysis, l.kind) = (index_shapes.name, 'shapes') LOOP
        brin := format('%s_shapes_%s_idx', name, left(encode(sha256(textsend(typed)), 'hex'), 8));
        IF to_regclass(format('kmeans_store.%I', brin)) IS NULL THEN
            EXECUTE format('CREATE INDEX %I ON %s USING brin (pool, point, (%s)) WITH (pages_per_range = 8)',
                           brin, kmeans_store.part(name, 'points'), typed);
        ELSE
            PERFORM brin_summarize_new_values(format('kmeans_store.%I', brin)::regclass);
        END IF;
    END LOOP;
END $$;

-- QGIS takes the first column as the key, and the geometry's type and SRID from its typmod.
-- Points and labels come from the analysis's own parts, since row security would rule out the index.
-- A layer with no algorithm holds every result that is in its SRID.
CREATE OR REPLACE PROCEDURE kmeans_store.create_layer(layer kmeans_store.layers)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind CONSTANT kmeans_store.layer_kinds := (
        SELECT k FROM kmeans_store.layer_kinds AS k WHERE k.kind = layer.kind);
    follows CONSTANT boolean := layer.algorithm IS NOT NULL;
    view CONSTANT text := format('kmeans_layers.%I', layer.name);
    model CONSTANT regclass := format('kmeans.%I', 'map_' || layer.kind);
    geom CONSTANT text := CASE WHEN layer.geometry_type IS NULL
        THEN replace(kmeans_store.typed_point(layer.srid), '(Point', '(' || kind.geometry_type)
        ELSE kmeans_store.typed_shape(layer, 'geom') END;
    columns CONSTANT text := (
        SELECT string_agg(CASE attname
                          WHEN 'fid' THEN 'layer.fid, run.version' || CASE WHEN follows THEN ''
                                          ELSE ', run.analysis, run.algorithm, run.is_current' END
                          WHEN 'geom' THEN geom || ' AS geom'
                          ELSE format('layer.%I', attname) END, ', ' ORDER BY attnum)
        FROM pg_attribute
        WHERE attrelid = model
          AND attname NOT IN ('analysis', 'version', 'algorithm', 'is_current'));
    source CONSTANT text := CASE WHEN follows
        THEN kmeans_store.layer_source(kind.query, format(
            'kmeans_store.current_run(%L, %L)', layer.analysis, layer.algorithm), layer.analysis)
        ELSE kmeans_store.layer_source(kind.query, 'kmeans_store.runs', layer.analysis)
             || format(' WHERE (run.analysis, run.srid) = (%L, %s)', layer.analysis, layer.srid) END;
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW %1$s WITH (security_invoker) AS SELECT %2$s FROM %3$s;
                    GRANT SELECT ON %1$s TO %4$s',
                   view, columns, source, kmeans_store.readers_of(layer.analysis));
    CALL kmeans_store.describe(view::regclass, kind.summary || CASE WHEN follows
        THEN format(' From %s, in the current version of %s.', layer.algorithm, layer.analysis)
        ELSE format(' In every version of %s: filter by version and algorithm.', layer.analysis) END,
        model => model);
END $$;

-- What kmeans.map_points has of one analysis, but with a spatial index: for maps of a fixed version.
CREATE OR REPLACE FUNCTION kmeans_store.point_versions(analysis text, srid integer)
RETURNS kmeans_store.layers LANGUAGE sql STABLE
RETURN ROW(analysis, NULL, 'points', analysis || '_point_versions', srid, NULL)::kmeans_store.layers;

CREATE OR REPLACE PROCEDURE kmeans_store.drop_layer(layer kmeans_store.layers, purpose text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
DECLARE
    dependents text;
BEGIN
    EXECUTE format('DROP VIEW IF EXISTS kmeans_layers.%I', layer.name);
EXCEPTION
    WHEN lock_not_available THEN
        RAISE 'Cannot %, because kmeans_layers.% is in use', purpose, layer.name
        USING ERRCODE = SQLSTATE;
    WHEN dependent_objects_still_exist THEN
        GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
        RAISE 'Cannot %, because %', purpose, split_part(dependents, E'\n', 1)
        USING ERRCODE = SQLSTATE, HINT = 'Drop that first.';
END $$;

-- Makes the layers that these versions lack. Those not of the current version's SRID are made anew,
-- as are those whose type cannot hold its shapes.
CREATE OR REPLACE PROCEDURE kmeans_store.complete_layers(analysis text, numbers integer[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    runs CONSTANT kmeans_store.runs[] := ARRAY(
        SELECT r FROM kmeans_store.runs AS r WHERE r.analysis = analysis AND r.version = ANY (numbers));
    srid CONSTANT integer := (
        SELECT v.srid FROM kmeans_store.versions AS v
        WHERE v.analysis = analysis AND v.version = (
            SELECT current_version FROM kmeans_store.analyses AS a WHERE a.analysis = analysis));
    wanted record;
    capabilities text[];
    layer kmeans_store.layers;
BEGIN
    FOR layer IN UPDATE kmeans_store.layers AS l SET srid = srid
                 WHERE l.analysis = analysis AND l.srid <> srid RETURNING l.* LOOP
        CALL kmeans_store.drop_layer(layer, format('change %s to SRID %s', analysis, srid));
        CALL kmeans_store.create_layer(layer);
    END LOOP;
    layer := kmeans_store.point_versions(analysis, srid);
    IF FOUND THEN
        CALL kmeans_store.drop_layer(layer, format('change %s to SRID %s', analysis, srid));
    END IF;
    IF to_regclass(format('kmeans_layers.%I', layer.name)) IS NULL THEN
        CALL kmeans_store.create_layer(layer);
    END IF;
    FOR layer IN UPDATE kmeans_store.layers AS l SET geometry_type = kmeans_store.shape_type(r.capabilities)
                 FROM unnest(runs) AS r
                 WHERE (l.analysis, l.algorithm) = (analysis, r.algorithm) AND r.is_current
                   AND r.capabilities && ARRAY['shapes', l.kind]
                   AND l.geometry_type NOT IN ('Geometry', kmeans_store.shape_type(r.capabilities))
                 RETURNING l.* LOOP
        CALL kmeans_store.drop_layer(layer, format('change %s to the type %s', analysis, layer.geometry_type));
        CALL kmeans_store.create_layer(layer);
    END LOOP;
    FOR wanted IN
        SELECT DISTINCT r.algorithm, k.kind, k.condition, k.geometry_type
        FROM unnest(runs) AS r, kmeans_store.layer_kinds AS k
        WHERE NOT EXISTS (SELECT FROM kmeans_store.layers AS l
                          WHERE (l.analysis, l.algorithm, l.kind) = (analysis, r.algorithm, k.kind))
        ORDER BY r.algorithm, k.kind
    LOOP
        EXECUTE format('SELECT capabilities FROM unnest($1) AS run WHERE algorithm = $2 AND (%s)
                        ORDER BY is_current DESC LIMIT 1', wanted.condition)
        INTO capabilities USING runs, wanted.algorithm;
        CONTINUE WHEN capabilities IS NULL;
        INSERT INTO kmeans_store.layers VALUES (analysis, wanted.algorithm, wanted.kind,
            kmeans_store.free_layer_name(analysis, wanted.algorithm, wanted.kind), srid,
            CASE wanted.geometry_type WHEN 'Geometry' THEN kmeans_store.shape_type(capabilities) END)
        RETURNING * INTO layer;
        CALL kmeans_store.create_layer(layer);
    END LOOP;
END $$;

-- For any table whose new rows change a map. Its argument names the column that has the version.
CREATE OR REPLACE FUNCTION kmeans_store.update_layers() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    version integer;
BEGIN
    EXECUTE format('SELECT ($1).%I', TG_ARGV[0]) INTO version USING NEW;
    CALL kmeans_store.complete_layers(NEW.analysis, ARRAY[version]);
    IF TG_TABLE_NAME = 'analyses' THEN
        CALL kmeans_store.index_version(NEW.analysis, version);
        CALL kmeans_store.index_shapes(NEW.analysis);
        CALL kmeans_store.complete_assignments(NEW.analysis);
    END IF;
    NOTIFY qgis;
    RETURN NULL;
END $$;

-- Deferred, because a version is whole only at the end of its transaction.
DO $$
BEGIN
    CREATE CONSTRAINT TRIGGER update_layers AFTER INSERT OR UPDATE OF current_version
    ON kmeans_store.analyses INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION kmeans_store.update_layers('current_version');
EXCEPTION WHEN duplicate_object THEN
END $$;

CREATE OR REPLACE FUNCTION kmeans_store.drop_layers() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    layer kmeans_store.layers;
BEGIN
    FOR layer IN SELECT * FROM kmeans_store.layers WHERE analysis = OLD.analysis
                 UNION ALL SELECT OLD.analysis, NULL, NULL, OLD.analysis || suffix, NULL, NULL
                 FROM unnest(ARRAY['_assignments', '_point_versions']) AS suffix LOOP
        CALL kmeans_store.drop_layer(layer, 'drop ' || OLD.analysis);
    END LOOP;
    RETURN OLD;
END $$;

-- Triggers fire in the order of their names, so this one comes before `drop_parts`.
CREATE OR REPLACE TRIGGER drop_layers BEFORE DELETE ON kmeans_store.analyses
FOR EACH ROW EXECUTE FUNCTION kmeans_store.drop_layers();

-- Registers a kind of layer, and makes kmeans.map_KIND, which has it for every version.
--
-- `query` gives the features of one result, which it knows as `run`, a row of kmeans_store.runs. It
-- may read `points`, as `assigned` gives them.
-- Its first column is a unique integer `fid`, and one is `geom`.
-- A `geometry_type` of Geometry stands for that of the result's shapes.
-- A result gets the layer if it meets `condition`. `columns` and `model` are as in `describe`.
CREATE OR REPLACE PROCEDURE kmeans_store.define_layer(
    kind text, geometry_type text, summary text, query text,
    condition text DEFAULT 'true', columns text[] DEFAULT '{}', model regclass DEFAULT NULL
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    view CONSTANT text := format('kmeans.%I', 'map_' || kind);
BEGIN
    DELETE FROM kmeans_store.layer_kinds AS k WHERE k.kind = kind;
    INSERT INTO kmeans_store.layer_kinds VALUES (kind, geometry_type, summary, query, condition);
    EXECUTE format('CREATE OR REPLACE VIEW %s WITH (security_invoker) AS
                    SELECT run.analysis, run.version, run.algorithm, run.is_current, layer.* FROM %s',
        view, kmeans_store.layer_source(query, 'kmeans_store.runs', NULL));
    CALL kmeans_store.describe(view::regclass, summary || ' For maps of any version.',
        ARRAY['fid', 'A number that is unique within one version and algorithm.'] || columns, model);
END $$;
