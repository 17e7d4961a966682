-- The tables into which the QGIS plugin copies layers.

-- A copy's comment holds its name, so a table that was renamed or moved is the user's own.
CREATE OR REPLACE FUNCTION kmeans_store.copy_comment(analysis text, schema text, name text)
RETURNS text LANGUAGE sql STABLE
RETURN format('A layer that QGIS copied to %I.%I. While it has that name, the next run of %3$s from '
              'QGIS replaces it, and drop %3$s removes it.', schema, name, analysis);

-- An analysis's copy, with the new or old one that a crash of QGIS can leave beside it.
CREATE OR REPLACE FUNCTION kmeans_store.copies_of(analysis text)
RETURNS TABLE (schema text, name text, other_analysis text) LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT nspname, relname,
           (SELECT min(v.analysis) FROM kmeans_store.versions AS v
            WHERE v.analysis <> copies_of.analysis
              AND v.spec ->> 'source' = format('%I.%I', nspname, relname))
    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE relkind = 'r' AND starts_with(relname, analysis || '_copy')
      AND pg_get_userbyid(relowner) IN (current_user, kmeans_store.owner_of(analysis))
      AND obj_description(c.oid, 'pg_class') = kmeans_store.copy_comment(
              analysis, nspname, regexp_replace(relname, '_(new|old)_[0-9a-f]{8}$', ''));
END;
