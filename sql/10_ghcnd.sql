CALL kmeans_store.describe('ghcnd.stations', 'Weather stations.', ARRAY[
    'id', 'The GHCND id, which starts with a FIPS country code.',
    'name', 'The station''s name.',
    'state', 'The code of a US state or Canadian province; see ghcnd.states.',
    'country', 'The FIPS (not ISO) country code; see ghcnd.countries.',
    'elevation', 'Metres above sea level; NULL where NOAA has none.',
    'gsn', 'Whether it is in the GCOS Surface Network.',
    'hcn_crn', 'HCN or CRN, for the US Historical Climatology and Climate Reference networks.',
    'wmo_id', 'The World Meteorological Organization''s number.',
    'geom', 'Longitude and latitude.']);

CALL kmeans_store.describe('ghcnd.inventory', 'What each station has recorded, and when.', ARRAY[
    'id', 'The station.',
    'element', 'What was recorded, such as PRCP, TMAX or TMIN.',
    'first_year', 'The first year with data.',
    'last_year', 'The last year with data.']);

CALL kmeans_store.describe('ghcnd.countries', 'The countries in ghcnd.stations.', ARRAY[
    'code', 'The FIPS code: AS is Australia, and AU Austria.',
    'name', 'The country''s name.']);

CALL kmeans_store.describe('ghcnd.states', 'The states and provinces in ghcnd.stations.', ARRAY[
    'code', 'The postal code.',
    'name', 'The state''s name.']);
