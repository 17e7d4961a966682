-- Regional frequency analysis of clusters, as `kmeans-pg regions` stores it.

CREATE OR REPLACE VIEW kmeans.regions WITH (security_invoker) AS
SELECT analysis, version, algorithm, cluster_id, g.verdict, g.n_stations, g.n_left_out, g.n_years,
       g.t, g.t3, g.t4, g.h1, g.h2, g.h3, distribution, f.z, g.correlation, g.created_at,
       r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.regions AS g USING (analysis, version, algorithm)
LEFT JOIN kmeans_store.region_fits AS f USING (analysis, version, algorithm, cluster_id, distribution);

CALL kmeans_store.describe('kmeans.regions',
    'Each cluster as a region of annual maximum daily rainfall, by Hosking and Wallis''s tests.', ARRAY[
    'cluster_id', 'The cluster that is the region.',
    'verdict', 'acceptably homogeneous (H1 < 1), possibly heterogeneous (H1 < 2), definitely '
               'heterogeneous; or, if it cannot be tested, too few stations or too skewed.',
    'n_stations', 'How many of its stations have 10 annual maxima or more.',
    'n_left_out', 'How many of its points do not.',
    'n_years', 'How many annual maxima were used.',
    't', 'The L-CV.',
    't3', 'The L-skewness.',
    't4', 'The L-kurtosis.',
    'h1', 'Heterogeneity in L-CV, in standard deviations of 500 simulated homogeneous regions.',
    'h2', 'The same in L-CV and L-skewness.',
    'h3', 'The same in L-skewness and L-kurtosis.',
    'distribution', 'The best fit, which gives the growth curve: glo, gev, gno, pe3 or gpa.',
    'z', 'The distribution''s goodness of fit. Within 1.64 of 0 is acceptable.',
    'correlation', 'The mean correlation between stations, for which the error bounds allow.',
    'created_at', 'When it was computed, from the records that were loaded then.']);

CREATE OR REPLACE VIEW kmeans.region_fits WITH (security_invoker) AS
SELECT analysis, version, algorithm, f.cluster_id, f.distribution, f.z, abs(f.z) <= 1.64 AS acceptable,
       f.t4, f.location, f.scale, f.shape, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.region_fits AS f USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.region_fits',
    'Five distributions with a mean of 1, fitted to each region.', ARRAY[
    'distribution', 'Generalised logistic (glo), extreme-value (gev), normal (gno) or Pareto (gpa), '
                    'or Pearson type III (pe3).',
    'acceptable', 'Whether Z is within 1.64 of 0.',
    't4', 'The distribution''s own L-kurtosis.',
    'location', 'Hosking''s xi; for pe3, the mean.',
    'scale', 'Hosking''s alpha; for pe3, the standard deviation.',
    'shape', 'Hosking''s k, below 0 for a heavy upper tail; for pe3, the skewness.'],
    model => 'kmeans.regions');

CREATE OR REPLACE VIEW kmeans.growth_curves WITH (security_invoker) AS
SELECT analysis, version, algorithm, c.cluster_id, c.return_period, c.growth, c.lower, c.upper,
       r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.growth_curves AS c USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.growth_curves', 'Each region''s growth curve.', ARRAY[
    'return_period', 'In years: the level is exceeded in one year out of so many.',
    'growth', 'The level, as a multiple of a station''s mean annual maximum.',
    'lower', 'The lower end of its 90% error bounds.',
    'upper', 'The upper end of its 90% error bounds.'],
    model => 'kmeans.regions');

CREATE OR REPLACE VIEW kmeans.region_stations WITH (security_invoker) AS
SELECT analysis, version, algorithm, s.cluster_id, s.source_id, s.label, s.n_years, s.mean,
       s.t, s.t3, s.t4, s.discordancy, s.discordant, s.geom, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.region_stations AS s USING (analysis, version, algorithm);

CALL kmeans_store.describe('kmeans.region_stations',
    'The L-moments of each station''s annual maxima, and its discordancy in its region.', ARRAY[
    'source_id', 'The station''s GHCND id.',
    'label', 'The station''s name, or else its id.',
    'mean', 'The mean of its annual maxima, in mm.',
    'discordancy', 'D: how far its L-moment ratios are from the others''. A region''s mean is 1.',
    'discordant', 'Whether D exceeds the critical value: 3, and less below 15 stations.',
    'geom', 'The station as it was clustered.'],
    model => 'kmeans.regions');

CREATE OR REPLACE VIEW kmeans.return_levels WITH (security_invoker) AS
SELECT analysis, version, algorithm, s.cluster_id, s.source_id, s.label, l.return_period, l.rain,
       l.lower, l.upper, s.geom, r.is_current
FROM kmeans_store.runs AS r
JOIN kmeans_store.region_stations AS s USING (analysis, version, algorithm)
JOIN kmeans_store.return_levels AS l USING (analysis, version, algorithm, station);

CALL kmeans_store.describe('kmeans.return_levels',
    'Each station''s extreme daily rainfall. See kmeans.regions for whether its region is homogeneous.', ARRAY[
    'return_period', 'In years: the level is exceeded in one year out of so many.',
    'rain', 'Precipitation in one observation day, in mm.',
    'lower', 'The lower end of its 90% error bounds, in mm.',
    'upper', 'The upper end of its 90% error bounds, in mm.'],
    model => 'kmeans.region_stations');

CALL kmeans_store.define_layer('rainfall', 'Point', 'Each station''s return levels.', $$
    SELECT s.station AS fid, s.source_id, s.label, s.cluster_id, c.color, g.verdict, s.n_years,
           s.mean, s.discordancy, s.discordant, l.*, s.geom
    FROM kmeans_store.region_stations AS s
    JOIN kmeans_store.regions AS g USING (analysis, version, algorithm, cluster_id)
    JOIN kmeans_store.clusters AS c USING (analysis, version, algorithm, cluster_id),
    LATERAL (
        SELECT max(rain) FILTER (WHERE return_period = 2) AS rain_2,
               max(rain) FILTER (WHERE return_period = 5) AS rain_5,
               max(rain) FILTER (WHERE return_period = 10) AS rain_10,
               max(rain) FILTER (WHERE return_period = 25) AS rain_25,
               max(rain) FILTER (WHERE return_period = 50) AS rain_50,
               max(rain) FILTER (WHERE return_period = 100) AS rain_100,
               max(lower) FILTER (WHERE return_period = 100) AS lower_100,
               max(upper) FILTER (WHERE return_period = 100) AS upper_100
        FROM kmeans_store.return_levels
        WHERE (analysis, version, algorithm, station) = (s.analysis, s.version, s.algorithm, s.station)
    ) AS l
    WHERE (s.analysis, s.version, s.algorithm) = (run.analysis, run.version, run.algorithm)
$$, condition => $$
    EXISTS (SELECT FROM kmeans_store.regions AS g
            WHERE (g.analysis, g.version, g.algorithm) = (run.analysis, run.version, run.algorithm))
$$, model => 'kmeans.region_stations', columns => ARRAY[
    'color', 'Its cluster''s colour, as #rrggbb.',
    'verdict', 'Whether its region is homogeneous; see kmeans.regions.',
    'rain_2', 'The 2-year daily rainfall, in mm.',
    'rain_5', 'The 5-year daily rainfall, in mm.',
    'rain_10', 'The 10-year daily rainfall, in mm.',
    'rain_25', 'The 25-year daily rainfall, in mm.',
    'rain_50', 'The 50-year daily rainfall, in mm.',
    'rain_100', 'The 100-year daily rainfall, in mm.',
    'lower_100', 'The lower end of its 90% error bounds.',
    'upper_100', 'The upper end of its 90% error bounds.']);

-- Every result that has a station has the station numbered 0, so this fires once for each.
CREATE OR REPLACE TRIGGER update_layers AFTER INSERT ON kmeans_store.region_stations
FOR EACH ROW WHEN (NEW.station = 0) EXECUTE FUNCTION kmeans_store.update_layers('version');
