-- `kmeans-pg init` runs these files in order, in the transaction of the migrations, with only
-- pg_catalog on the search path. @postgis@ stands for PostGIS's schema. Each file can be run again,
-- and replaces rather than drops, so that users' own views survive an upgrade.

COMMENT ON SCHEMA kmeans IS 'Versioned clustering results. Start with the current_* views.';
COMMENT ON SCHEMA kmeans_layers IS 'Map layers that follow each analysis''s current version.';
COMMENT ON SCHEMA kmeans_store IS 'How kmeans_pg stores results. It may change: use schema kmeans.';
COMMENT ON SCHEMA ghcnd IS 'NOAA''s Global Historical Climatology Network daily.';

-- Comments a relation, for `\d+` and QGIS. `columns` is name, text, name, text...
-- A column that is not listed takes the comment of its namesake in `model`.
CREATE OR REPLACE PROCEDURE kmeans_store.describe(
    relation regclass, summary text, columns text[] DEFAULT '{}', model regclass DEFAULT NULL
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    common CONSTANT jsonb := jsonb_object(ARRAY[
        'analysis', 'The analysis''s name.',
        'version', 'The version''s number, from 1.',
        'algorithm', 'kmeans, dbscan, hdbscan or column:NAME.',
        'group_name', 'With --by: the value of that column, as text. NULL is a group too.',
        'is_current', 'Whether this is the analysis''s current version.',
        'source_id', 'The row''s key in the source, as text.',
        'cluster_id', 'The cluster, which keeps its id from version to version. NULL is noise.']);
BEGIN
    EXECUTE format('COMMENT ON %s %s IS %L;',
                   (SELECT CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END
                    FROM pg_class WHERE oid = relation), relation, summary)
         || (SELECT string_agg(format('COMMENT ON COLUMN %s.%I IS %L;', relation, attname,
                                      coalesce(jsonb_object(columns) ->> attname,
                                               col_description(model, namesake.attnum),
                                               common ->> attname)), '')
             FROM pg_attribute AS own
             LEFT JOIN (SELECT attname, attnum FROM pg_attribute WHERE attrelid = model) AS namesake
                 USING (attname)
             WHERE own.attrelid = relation AND own.attnum > 0 AND NOT own.attisdropped);
END $$;
