-- What each cluster's rows are like. A stored row has all clusters for one column, as arrays.

CREATE OR REPLACE VIEW kmeans.profiles WITH (security_invoker) AS
SELECT p.analysis, p.version, p.algorithm, nullif(e.cluster_id, -1) AS cluster_id, e.group_name, e.size,
       p.column_name, p.kind, r.spec -> 'features' ? p.column_name AS is_feature, e.category,
       nullif(e.difference, 'NaN') AS difference,
       nullif(e.share, 'NaN') AS share, nullif(e.overall_share, 'NaN') AS overall_share,
       nullif(e.mean, 'NaN') AS mean, nullif(e.overall_mean, 'NaN') AS overall_mean,
       nullif(e.sd, 'NaN') AS sd, nullif(e.overall_sd, 'NaN') AS overall_sd,
       nullif(e.q1, 'NaN') AS q1, nullif(e.overall_q1, 'NaN') AS overall_q1,
       nullif(e.median, 'NaN') AS median, nullif(e.overall_median, 'NaN') AS overall_median,
       nullif(e.q3, 'NaN') AS q3, nullif(e.overall_q3, 'NaN') AS overall_q3,
       r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.profiles AS p USING (analysis, version, algorithm)
CROSS JOIN unnest(p.cluster_id, p.group_name, p.size, p.category, p.difference, p.share, p.overall_share,
                  p.mean, p.overall_mean, p.sd, p.overall_sd, p.q1, p.overall_q1,
                  p.median, p.overall_median, p.q3, p.overall_q3)
    AS e(cluster_id, group_name, size, category, difference, share, overall_share,
         mean, overall_mean, sd, overall_sd, q1, overall_q1, median, overall_median, q3, overall_q3);

CALL kmeans_store.describe('kmeans.profiles',
    'Each cluster''s --features and --describe columns, beside those of all rows (with --by, of its '
    'group). Rows count by their --weight.', ARRAY[
    'size', 'How many points the cluster has.',
    'column_name', 'The source''s column.',
    'kind', 'number, category or time. Times are in seconds since 1970, as to_timestamp takes them.',
    'is_feature', 'Whether the rows were clustered by this column.',
    'category', 'One of the cluster''s five commonest. NULL stands for the rows with no value.',
    'difference', 'Cliff''s delta from all rows, from -1 (lower) to 1. For a category, share - overall_share.',
    'share', 'The share of the cluster that is in this category; for other kinds, that has a value.',
    'mean', 'The mean in the cluster.',
    'sd', 'The standard deviation in the cluster, as stddev_pop gives it.',
    'q1', 'The lower quartile in the cluster.',
    'median', 'The median in the cluster.',
    'q3', 'The upper quartile in the cluster.',
    'overall_share', 'That share of all rows.',
    'overall_mean', 'The mean of all rows.',
    'overall_sd', 'The standard deviation of all rows.',
    'overall_q1', 'The lower quartile of all rows.',
    'overall_median', 'The median of all rows.',
    'overall_q3', 'The upper quartile of all rows.']);
