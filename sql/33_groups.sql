-- The groups of a run with --by.

CREATE OR REPLACE VIEW kmeans.group_metrics WITH (security_invoker) AS
SELECT analysis, version, algorithm, nullif(g.group_name, '') AS group_name, m.name,
       m.value::float8 AS value, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.groups AS g USING (analysis, version, algorithm)
CROSS JOIN jsonb_each_text(g.metrics) AS m(name, value);

CALL kmeans_store.describe('kmeans.group_metrics',
    'With --by: the scores of each group on its own. kmeans.metrics has those of all together.',
    ARRAY['name', 'n_points, or a name of kmeans.metrics, such as n_clusters, silhouette or eps.'],
    model => 'kmeans.metrics');

CREATE OR REPLACE VIEW kmeans.current_group_metrics WITH (security_invoker) AS
SELECT * FROM kmeans.group_metrics WHERE is_current;

CALL kmeans_store.describe('kmeans.current_group_metrics',
    'With --by: the scores of each group, in current versions.', model => 'kmeans.group_metrics');
