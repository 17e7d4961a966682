-- The figures by which results are judged.

CREATE OR REPLACE VIEW kmeans.metrics WITH (security_invoker) AS
SELECT analysis, version, algorithm, m.name, m.value, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.metrics AS m USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.metrics', 'The scores of every version.', ARRAY[
    'name', 'Such as wcss, explained_variation, silhouette, n_clusters, noise_share or eps.',
    'value', 'NULL where the metric is undefined.']);

CREATE OR REPLACE VIEW kmeans.current_metrics WITH (security_invoker) AS
SELECT * FROM kmeans.metrics WHERE is_current;

CALL kmeans_store.describe('kmeans.current_metrics', 'The scores of current versions.',
    model => 'kmeans.metrics');

CREATE OR REPLACE VIEW kmeans.candidates WITH (security_invoker) AS
SELECT analysis, version, algorithm, c.k, c.wcss, c.silhouette, c.gap, c.gap_se, c.chosen,
       c.picked_by, r.is_current, nullif(c.group_name, '') AS group_name
FROM kmeans_store.runs AS r
JOIN kmeans_store.candidates AS c USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.candidates', 'Each k that was tried for a range.', ARRAY[
    'k', 'The number of clusters.',
    'wcss', 'The within-cluster sum of squares.',
    'silhouette', 'The mean silhouette.',
    'gap', 'The gap statistic: how much tighter the clusters are than those of uniform points.',
    'gap_se', 'Its standard error.',
    'chosen', 'Whether this k was published.',
    'picked_by', 'The criteria that pick this k: auto, silhouette, elbow, gap.']);

CREATE OR REPLACE VIEW kmeans.k_distances WITH (security_invoker) AS
SELECT analysis, version, algorithm, curve.share, curve.distance, r.is_current,
       nullif(k.group_name, '') AS group_name
FROM kmeans_store.runs AS r
JOIN kmeans_store.k_distances AS k USING (analysis, version, algorithm)
CROSS JOIN unnest(k.share, k.distance) AS curve(share, distance);

CALL kmeans_store.describe('kmeans.k_distances',
    'DBSCAN''s k-distance curve.', ARRAY[
    'share', 'The share of the points that would be core points at this eps.',
    'distance', 'The eps.']);

CREATE OR REPLACE VIEW kmeans.eps_candidates WITH (security_invoker) AS
SELECT analysis, version, algorithm, c.eps, c.min_points, c.n_clusters, c.noise_share,
       c.largest_share, c.score, c.chosen, r.is_current, nullif(c.group_name, '') AS group_name
FROM kmeans_store.runs AS r
JOIN kmeans_store.eps_candidates AS c USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.eps_candidates', 'Each eps that was tried for DBSCAN.', ARRAY[
    'eps', 'The radius: metres on the ground, or the plane''s unit.',
    'min_points', 'The points, or the weight, that a core point has within eps.',
    'n_clusters', 'How many clusters there are at this eps.',
    'noise_share', 'The share of the points, by weight, that are noise.',
    'largest_share', 'The share of the points, by weight, in the largest cluster.',
    'score', 'From 0 to 1: high where several large clusters last over a wide range of eps.',
    'chosen', 'Whether this eps was published.']);

CREATE OR REPLACE VIEW kmeans.agreement WITH (security_invoker) AS
SELECT analysis, version, algorithm, a.other_algorithm, a.adjusted_rand, a.mutual_information,
       r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.agreements AS a USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.agreement',
    'How far each two algorithms of a version agree. Noise counts as one label.', ARRAY[
    'other_algorithm', 'The algorithm that it is compared with.',
    'adjusted_rand', 'The adjusted Rand index: 1 for the same partition, about 0 by chance.',
    'mutual_information', 'Normalised mutual information, from 0 to 1.']);

CREATE OR REPLACE VIEW kmeans.cross_tables WITH (security_invoker) AS
SELECT analysis, version, algorithm, a.other_algorithm, nullif(cell.cluster_id, -1) AS cluster_id,
       nullif(cell.other_cluster_id, -1) AS other_cluster_id, cell.n_points, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.agreements AS a USING (analysis, version, algorithm)
CROSS JOIN unnest(a.cluster_id, a.other_cluster_id, a.n_points)
    AS cell(cluster_id, other_cluster_id, n_points);

CALL kmeans_store.describe('kmeans.cross_tables',
    'How the clusters of each two algorithms of a version overlap.', ARRAY[
    'other_cluster_id', 'The other algorithm''s cluster. NULL is noise.',
    'n_points', 'How many points are in both.'], model => 'kmeans.agreement');
