-- Versions, and what they say of each row.

CREATE OR REPLACE VIEW kmeans.versions WITH (security_invoker) AS
SELECT v.analysis, v.version, v.created_at, v.n_points, v.n_skipped, v.spec,
       v.version = a.current_version AS is_current,
       EXISTS (SELECT FROM kmeans_store.pins AS p
               WHERE p.analysis = v.analysis AND p.version = v.version) AS pinned,
       a.owner, v.previous, v.parent, v.srid, v.frame AS scaling, v.software, v.notes,
       v.recommended, v.verdict,
       EXISTS (SELECT FROM kmeans_store.holds AS h
               WHERE h.analysis = v.analysis AND h.version = v.version AND NOT h.overtaken) AS held
FROM kmeans_store.versions AS v
JOIN kmeans_store.analyses AS a USING (analysis);

CALL kmeans_store.describe('kmeans.versions', 'Each execution of each analysis.', ARRAY[
    'created_at', 'When it was published.',
    'n_points', 'How many rows it clustered.',
    'n_skipped', 'How many rows it could not use; see kmeans.skipped.',
    'spec', 'Every option as it was resolved, with the seed and the k and eps that were used.',
    'pinned', 'Whether it is kept from prune and drop.',
    'owner', 'The role that owns the analysis.',
    'previous', 'The version that was current before it, to which its ids were matched.',
    'parent', 'The version whose centroids it started from.',
    'srid', 'The SRID of its geometries: 4326 in geodesic space, else the source''s.',
    'scaling', 'Each feature was clustered as (value - mean) * scale, beside location in its own unit.',
    'software', 'The versions of the programs that made it.',
    'notes', 'What the run said.',
    'recommended', 'The algorithm whose result to use. NULL if none finds real clusters.',
    'verdict', 'Why, in a few sentences. NULL for a version from before there were verdicts.',
    'held', 'Whether it changed more than its schedule''s hold_above, and waits to be accepted.']);

-- One row for each algorithm of each version: what the views below start from. DISTINCT removes
-- nothing. It has the planner size this by itself, as at least one row: merged into a user's query,
-- each of these joins would divide the estimate, and a million points would be planned as one.
-- Its first column is in no join: a merge join on the others alone would compare all pairs of rows.
CREATE OR REPLACE VIEW kmeans_store.runs WITH (security_invoker) AS
SELECT DISTINCT ON (v.snapshot, 1, 2, 3, 4)
       r.analysis, r.version, r.algorithm, r.version = a.current_version AS is_current,
       v.snapshot, v.srid, v.spec, v.frame, r.capabilities, v.pool
FROM kmeans_store.results AS r
JOIN kmeans_store.versions AS v USING (analysis, version)
JOIN kmeans_store.analyses AS a USING (analysis);

-- An SRID's PROJ definition.
CREATE OR REPLACE FUNCTION kmeans_store.proj(srid integer) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT proj4text FROM @postgis@.spatial_ref_sys AS s WHERE s.srid = proj.srid);

-- Attribute values under their names.
CREATE OR REPLACE FUNCTION kmeans_store.named(spec jsonb, features float8[]) RETURNS jsonb
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE BEGIN ATOMIC
    SELECT jsonb_object_agg(spec -> 'features' ->> (position::integer - 1), value)
    FROM unnest(features) WITH ORDINALITY AS feature(value, position);
END;

DO $$
DECLARE
    view CONSTANT text := '
        CREATE OR REPLACE VIEW kmeans.%s WITH (security_invoker) AS
        SELECT analysis, version, algorithm, source_id, cluster_id, distance, geom, silhouette, role,
               confidence, label, weight, kmeans_store.named(spec, features) AS features,
               is_current, strength, time
        FROM (%s) AS assigned';
BEGIN
    EXECUTE format(view, 'assignments', kmeans_store.assigned('kmeans_store.runs'));
    EXECUTE format(view, 'current_assignments',
                   kmeans_store.assigned('(SELECT * FROM kmeans_store.runs WHERE is_current)'));
END $$;

CALL kmeans_store.describe('kmeans.assignments', 'Each point''s cluster, in every version.', ARRAY[
    'distance', 'To its cluster''s centroid: metres on the ground, or the plane''s unit.',
    'geom', 'The point as it was clustered; for a line or a polygon, its centroid.',
    'silhouette', 'From -1 (nearer another cluster) to 1. NULL for noise, and outside a sample.',
    'role', 'For DBSCAN: core, border or noise.',
    'confidence', 'With --stability: the share of refits that kept it in its cluster.',
    'label', 'What maps call it, such as the station''s name.',
    'weight', 'Its --weight.',
    'features', 'Its --features, by name.',
    'strength', 'For HDBSCAN: how firmly it belongs to its cluster, from 0 (noise) to 1.',
    'time', 'Its --time: in UTC, if the source''s has a zone.']);

CALL kmeans_store.describe('kmeans.current_assignments',
    'Each point''s cluster, in current versions.', model => 'kmeans.assignments');

CREATE OR REPLACE VIEW kmeans.skipped WITH (security_invoker) AS
SELECT s.analysis, s.version, source_id, s.reason, s.version = a.current_version AS is_current
FROM kmeans_store.skipped AS s
JOIN kmeans_store.analyses AS a USING (analysis)
CROSS JOIN unnest(s.source_ids) AS source_id;

CALL kmeans_store.describe('kmeans.skipped', 'The rows that a version could not use.', ARRAY[
    'reason', 'Why, such as "no geometry" or "elevation is missing".']);
