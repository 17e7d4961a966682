-- Daily records, and what they say of each station's climate.

CALL kmeans_store.describe('ghcnd.daily_years',
    'Daily records, packed by year. Read them through ghcnd.daily.', ARRAY[
    'id', 'The station.',
    'element', 'PRCP (rain and melted snow), TMAX, TMIN, MDPR (a multi-day total of PRCP, on its '
               'last day) or DAPR (the number of days in that total).',
    'year', 'The calendar year.',
    'days', '31 for each month, in tenths of a mm or degrees C, or in days. -9999 is missing; -9998 is presumed zero.']);

CREATE OR REPLACE VIEW ghcnd.daily WITH (security_invoker) AS
SELECT id, element, year,
       make_date(year, (slot::integer - 1) / 31 + 1, 1) + (slot::integer - 1) % 31 AS date,
       CASE tenths WHEN -9998 THEN 0 ELSE tenths / 10::float8 END AS value,
       tenths = -9998 AS presumed_zero
FROM ghcnd.daily_years, unnest(days) WITH ORDINALITY AS day(tenths, slot)
WHERE tenths <> -9999 AND element NOT IN ('MDPR', 'DAPR');

CALL kmeans_store.describe('ghcnd.daily',
    'Each daily value that passed NOAA''s checks. Filter by id, and by year.', ARRAY[
    'element', 'PRCP (rain and melted snow), TMAX or TMIN.',
    'date', 'The day of the observation.',
    'value', 'Millimetres, or degrees Celsius.',
    'presumed_zero', 'Whether nothing was entered, and NOAA presumes that no rain fell.'],
    model => 'ghcnd.daily_years');

CALL kmeans_store.describe('ghcnd.yearly', 'The summary of each year of daily records.', ARRAY[
    'n_days', 'How many days have a value, with those presumed zero.',
    'n_presumed', 'How many of them are presumed zero.',
    'complete', 'Whether 330 days have a value, 15 in each month, and not all are presumed zero.',
    'maximum', 'The highest value, in mm or degrees C. NULL if multiday_total is higher.',
    'maximum_on', 'The first day that had it.',
    'mean', 'The mean for a day, with multi-day totals, and each month at its full length. '
            'NULL unless complete.',
    'cosine', 'The mean of (month''s mean - year''s mean) * cos(time of year).',
    'sine', 'The same with the sine. Together they give the strength and timing of the seasons.',
    'multiday_total', 'The most rain in one multi-day total, less its measured days, in mm.'],
    model => 'ghcnd.daily');

CREATE OR REPLACE VIEW ghcnd.annual_maxima WITH (security_invoker) AS
SELECT id, year, maximum AS rain, maximum_on AS date, n_days, n_presumed
FROM ghcnd.yearly WHERE element = 'PRCP' AND complete AND maximum IS NOT NULL;

CALL kmeans_store.describe('ghcnd.annual_maxima',
    'Each station''s wettest day in each complete year: one with 330 days, and 15 in each month. '
    'A year is left out if a multi-day total could hold a wetter day.',
    ARRAY['rain', 'That day''s precipitation, in mm.', 'date', 'The first day that had so much.'],
    model => 'ghcnd.yearly');

-- Loading calls this for the stations whose records changed, so that reading costs nothing.
CREATE OR REPLACE PROCEDURE ghcnd.summarise(ids text[]) LANGUAGE sql
SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM ghcnd.normals WHERE id IN (SELECT unnest(ids));
    INSERT INTO ghcnd.normals
    SELECT id, rain.years, rain.first_year, rain.last_year, rain.mean * 365.25, rain.maximum,
           seasonality, rain.cosine, rain.sine, temperature.*
    FROM unnest(ids) AS station(id),
    LATERAL (
        SELECT count(*) AS years, min(year) AS first_year, max(year) AS last_year,
               avg(mean) AS mean, avg(maximum) AS maximum,
               avg(cosine) / nullif(avg(mean), 0) AS cosine, avg(sine) / nullif(avg(mean), 0) AS sine
        FROM ghcnd.yearly WHERE id = station.id AND element = 'PRCP' AND complete
    ) AS rain,
    sqrt(rain.cosine ^ 2 + rain.sine ^ 2) AS seasonality,
    LATERAL (
        SELECT count(*), avg(high.mean + low.mean) / 2, avg(high.mean - low.mean),
               2 * sqrt(avg(high.cosine + low.cosine) ^ 2 + avg(high.sine + low.sine) ^ 2)
        FROM ghcnd.yearly AS high JOIN ghcnd.yearly AS low USING (id, year, complete)
        WHERE id = station.id AND high.element = 'TMAX' AND low.element = 'TMIN' AND complete
    ) AS temperature
    WHERE EXISTS (SELECT FROM ghcnd.yearly WHERE id = station.id);
$$;

COMMENT ON PROCEDURE ghcnd.summarise IS 'Recomputes these stations'' rows of ghcnd.normals.';

CALL kmeans_store.describe('ghcnd.normals',
    'Means over each station''s complete years. ghcnd.climate adds the stations'' places.', ARRAY[
    'id', 'The station.',
    'rain_years', 'How many complete years of precipitation it has.',
    'first_year', 'The first of them.',
    'last_year', 'The last of them.',
    'annual_rain', 'Mean annual precipitation, in mm.',
    'wettest_day', 'The mean of its rows of ghcnd.annual_maxima, in mm.',
    'seasonality', 'Markham''s index: 0 if rain is even through the year, about 1 if in one month.',
    'season_cos', 'Seasonality * cos(time of the wet season): above 0 near January, below near July.',
    'season_sin', 'Seasonality * sin(time of the wet season): above 0 near April, below near October.',
    'temperature_years', 'How many years are complete in both TMAX and TMIN.',
    'temperature', 'The mean of the daily highs and lows, in degrees C.',
    'daily_range', 'The mean of the day''s high less its low, in degrees C.',
    'annual_range', 'The range of the annual harmonic fitted to the monthly means, in degrees C.']);

CREATE OR REPLACE VIEW ghcnd.climate WITH (security_invoker) AS
SELECT id, name, state, country, elevation, rain_years, first_year, last_year, annual_rain,
       wettest_day, seasonality, season_cos, season_sin, temperature_years, temperature,
       daily_range, annual_range, geom
FROM ghcnd.normals LEFT JOIN ghcnd.stations USING (id);

CALL kmeans_store.describe('ghcnd.climate', 'The climate of each station whose records are loaded.',
    ARRAY['name', 'The station''s name.',
          'state', 'The code of a US state or Canadian province.',
          'country', 'The FIPS (not ISO) country code.',
          'elevation', 'Metres above sea level.',
          'geom', 'Longitude and latitude. NULL if the station is not in ghcnd.stations.'],
    model => 'ghcnd.normals');

CREATE OR REPLACE VIEW ghcnd.coverage WITH (security_invoker) AS
SELECT s.id, s.name, s.state, s.country, s.elevation, s.gsn, s.hcn_crn, s.wmo_id,
       coalesce(rain.last_year - rain.first_year + 1, 0) AS rain_years,
       rain.first_year, rain.last_year,
       coalesce(high.last_year - high.first_year + 1, 0) AS temperature_years, s.geom
FROM ghcnd.stations AS s
LEFT JOIN ghcnd.inventory AS rain ON rain.id = s.id AND rain.element = 'PRCP'
LEFT JOIN ghcnd.inventory AS high ON high.id = s.id AND high.element = 'TMAX';

CALL kmeans_store.describe('ghcnd.coverage',
    'The stations, with the length of their records as the inventory gives it.', ARRAY[
    'rain_years', 'From the first year with precipitation to the last, including gaps.',
    'first_year', 'The first year with precipitation.',
    'last_year', 'The last year with precipitation.',
    'temperature_years', 'From the first year with TMAX to the last, including gaps.'],
    model => 'ghcnd.stations');
