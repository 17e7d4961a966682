-- Clusters, and the way that k-means took to them.

CREATE OR REPLACE VIEW kmeans.clusters WITH (security_invoker) AS
SELECT analysis, version, algorithm, c.cluster_id, c.size, c.radius, c.color, c.geom,
       coalesce(n.name, c.name) AS name, c.weight, c.wcss, c.silhouette, c.jaccard, c.drift,
       kmeans_store.named((SELECT spec FROM kmeans_store.versions AS v
                           WHERE (v.analysis, v.version) = (c.analysis, c.version)), c.features) AS features,
       c.group_name, c.version = a.current_version AS is_current,
       c.persistence, c.first_time, c.last_time, c.price
FROM kmeans_store.clusters AS c
JOIN kmeans_store.analyses AS a USING (analysis)
LEFT JOIN kmeans_store.names AS n USING (analysis, algorithm, cluster_id);

CALL kmeans_store.describe('kmeans.clusters', 'The clusters of every version.', ARRAY[
    'size', 'How many points it has.',
    'radius', 'From the centroid to its farthest point: metres on the ground, or the plane''s unit.',
    'color', 'Its colour on maps, as #rrggbb. It stays with the id.',
    'geom', 'The centroid.',
    'name', 'What its owner named it. Else for column:NAME the column''s value, and with --by such as "TX #3".',
    'weight', 'The sum of its points'' weights.',
    'wcss', 'The weighted sum of its points'' squared distances to the centroid.',
    'silhouette', 'The mean silhouette of its points.',
    'jaccard', 'With --stability: its mean overlap with its match in refits, from 0 to 1.',
    'drift', 'How far the centroid has moved since the previous version.',
    'features', 'The centroid''s --features, by name and in their own units.',
    'persistence', 'For HDBSCAN: how long it lasts as eps falls, from 0 (at once gone) to 1.',
    'first_time', 'With --time: that of its earliest point.',
    'last_time', 'With --time: that of its latest point.',
    'price', 'Under limits: what predict adds to the squared distance (or the Manhattan distance) '
        'from its centroid. A higher price makes its territory smaller.']);

CREATE OR REPLACE VIEW kmeans.current_clusters WITH (security_invoker) AS
SELECT * FROM kmeans.clusters WHERE is_current;

CALL kmeans_store.describe('kmeans.current_clusters', 'The clusters of current versions.',
    model => 'kmeans.clusters');

CREATE OR REPLACE VIEW kmeans.centroid_history WITH (security_invoker) AS
SELECT analysis, version, algorithm, h.iteration, h.step, c.cluster_id, c.size, c.wcss, c.shift,
       @postgis@.ST_Point(c.x, c.y, r.srid) AS geom,
       kmeans_store.named(r.spec, h.features[(c.position - 1) * width + 1 : c.position * width])
           AS features,
       r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.history AS h USING (analysis, version, algorithm)
CROSS JOIN LATERAL (SELECT jsonb_array_length(r.spec -> 'features') AS width) AS features
CROSS JOIN unnest(h.cluster_id, h.size, h.wcss, h.shift, h.x, h.y) WITH ORDINALITY
    AS c(cluster_id, size, wcss, shift, x, y, position);

CALL kmeans_store.describe('kmeans.centroid_history',
    'Each centroid at each iteration of k-means. The last iteration is the result.', ARRAY[
    'iteration', '0 is the start.',
    'step', 'What led here: start, lloyd or relocate.',
    'shift', 'How far the centroid moved in this step: metres on the ground, or the plane''s unit.'],
    model => 'kmeans.clusters');
