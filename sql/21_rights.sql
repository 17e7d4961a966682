-- Who may see and change what. Row security is the one mechanism: the public views run with their
-- caller's rights, and every table shows only the rows of the analyses that the caller may see.

CREATE OR REPLACE FUNCTION kmeans_store.acts_as(role text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(pg_has_role(to_regrole(quote_ident(role)), 'USAGE'), false);

-- The policies on `analyses` and `grants` would otherwise each need the other.
CREATE OR REPLACE FUNCTION kmeans_store.owner_of(analysis text) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT owner FROM kmeans_store.analyses AS a WHERE a.analysis = owner_of.analysis);

-- Roles are kept by name, so as to survive a dump. A later role of the same name must gain nothing,
-- so the name counts only while it has the privilege that came with it.
CREATE OR REPLACE FUNCTION kmeans_store.holds(role text, analysis text, privilege text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN kmeans_store.acts_as(role) AND coalesce(has_table_privilege(
    to_regrole(quote_ident(role)), to_regclass(kmeans_store.part(analysis, 'points')), privilege), false);

CREATE OR REPLACE FUNCTION kmeans_store.owns(analysis text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN kmeans_store.holds(kmeans_store.owner_of(analysis), analysis, 'INSERT');

CREATE OR REPLACE PROCEDURE kmeans_store.set_policy(relation regclass, name text, rule text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;
                    DROP POLICY IF EXISTS %2$I ON %1$s; CREATE POLICY %2$I ON %1$s %3$s;
                    DROP POLICY IF EXISTS read_all ON %1$s;
                    CREATE POLICY read_all ON %1$s FOR SELECT TO pg_read_all_data USING (true)',
                   relation, name, rule);
END $$;

CALL kmeans_store.set_policy('kmeans_store.analyses', 'owners',
    $$USING (kmeans_store.holds(owner, analysis, 'INSERT')) WITH CHECK (kmeans_store.acts_as(owner))$$);
CALL kmeans_store.set_policy('kmeans_store.analyses', 'readers',
    'FOR SELECT USING (analysis IN (SELECT analysis FROM kmeans_store.grants))');
CALL kmeans_store.set_policy('kmeans_store.grants', 'owners', 'USING (kmeans_store.owns(analysis))');
CALL kmeans_store.set_policy('kmeans_store.grants', 'readers',
    $$FOR SELECT USING (kmeans_store.holds(role, analysis, 'SELECT'))$$);

-- The analyses that the caller may see. A policy that compares with this array is a condition of
-- every index, so no row of another analysis is even fetched, or counted by EXPLAIN ANALYZE.
CREATE OR REPLACE FUNCTION kmeans_store.visible() RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT analysis FROM kmeans_store.analyses);
END $$;

CREATE OR REPLACE FUNCTION kmeans_store.check_owner(analysis text, action text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (analysis = ANY (kmeans_store.visible())) IS NOT TRUE THEN
        RAISE no_data_found USING HINT = 'kmeans.versions lists the analyses.',
            MESSAGE = format('There is no analysis "%s", or it is not shared with you', analysis);
    ELSIF NOT kmeans_store.owns(analysis) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'Only its owner, "%s", may %s %s', kmeans_store.owner_of(analysis), action, analysis);
    END IF;
END $$;

DO $$
DECLARE
    relation regclass;
    visible CONSTANT text := 'analysis = ANY ((SELECT kmeans_store.visible())::text[])';
    owned CONSTANT text := 'kmeans_store.owns(analysis)';
BEGIN
    FOR relation IN SELECT kmeans_store.published_tables()
                    UNION VALUES ('kmeans_store.pins'::regclass), ('kmeans_store.schedules'),
                                 ('kmeans_store.pools'), ('kmeans_store.names'),
                                 ('kmeans_store.holds') LOOP
        CALL kmeans_store.set_policy(relation, 'readers', format('FOR SELECT USING (%s)', visible));
        CALL kmeans_store.set_policy(relation, 'inserts', format('FOR INSERT WITH CHECK (%s)', owned));
        CALL kmeans_store.set_policy(relation, 'updates', format('FOR UPDATE USING (%s)', owned));
        CALL kmeans_store.set_policy(relation, 'deletes', format('FOR DELETE USING (%s)', owned));
    END LOOP;
END $$;

-- The functions that every reader may call.
CREATE OR REPLACE FUNCTION kmeans_store.functions() RETURNS text
LANGUAGE sql STABLE RETURN (
    SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
    WHERE pronamespace IN ('kmeans'::regnamespace, 'kmeans_store'::regnamespace)
      AND prokind = 'f' AND prorettype <> 'trigger'::regtype);

-- The privileges that every user needs. By themselves they show no row.
-- An analyst may also make analyses of their own, and read the GHCND tables.
CREATE OR REPLACE PROCEDURE kmeans_store.admit(role text, analyst boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    published CONSTANT text := (SELECT string_agg(t::text, ', ') FROM kmeans_store.published_tables() AS t);
BEGIN
    -- GRANT would read the name "public", even in quotes, as everyone.
    IF to_regrole(quote_ident(role)) IS NULL THEN
        RAISE 'There is no role "%"', role USING HINT = 'Make it first, with CREATE ROLE.';
    END IF;
    -- Two GRANTs on one object at once fail with "tuple concurrently updated".
    PERFORM pg_advisory_xact_lock(hashtextextended('kmeans_pg schema', 0));
    EXECUTE format($sql$
        GRANT USAGE ON SCHEMA kmeans, kmeans_layers, kmeans_store TO %1$I;
        GRANT SELECT ON ALL TABLES IN SCHEMA kmeans TO %1$I;
        GRANT SELECT ON %2$s, kmeans_store.runs, kmeans_store.alembic_version, kmeans_store.analyses,
            kmeans_store.grants, kmeans_store.pins, kmeans_store.schedules, kmeans_store.job_details,
            kmeans_store.options, kmeans_store.layers, kmeans_store.layer_kinds, kmeans_store.pools,
            kmeans_store.names, kmeans_store.holds TO %1$I;
        GRANT SELECT (id, analysis, spec, fresh, settings, scheduled, submitted_by, submitter, run_as,
                      state, attempts, failures, submitted_at, run_at, started_at, finished_at,
                      worker, version, awaited),
              INSERT (analysis, spec, fresh, settings, run_as, awaited), UPDATE (state, finished_at)
            ON kmeans_store.jobs TO %1$I;
        GRANT SELECT, INSERT, UPDATE ON kmeans_store.row_ids TO %1$I;
        GRANT EXECUTE ON ROUTINE %3$s, kmeans.run TO %1$I
    $sql$, role, published, kmeans_store.functions());
    IF analyst THEN
        EXECUTE format($sql$
            GRANT USAGE ON SCHEMA ghcnd TO %1$I;
            GRANT SELECT ON ALL TABLES IN SCHEMA ghcnd TO %1$I;
            GRANT INSERT ON %2$s TO %1$I;
            GRANT EXECUTE ON PROCEDURE kmeans_store.make_private TO %1$I;
            GRANT DELETE ON kmeans_store.versions, kmeans_store.jobs TO %1$I;
            GRANT INSERT, DELETE, UPDATE (current_version, last_version, next_cluster_ids)
                ON kmeans_store.analyses TO %1$I;
            GRANT INSERT (analysis, pool, n_sorted, key_names, key_types), UPDATE (compacted_at)
                ON kmeans_store.pools TO %1$I;
            GRANT INSERT, DELETE ON kmeans_store.grants, kmeans_store.pins, kmeans_store.holds TO %1$I;
            GRANT UPDATE (overtaken) ON kmeans_store.holds TO %1$I;
            GRANT INSERT, UPDATE, DELETE ON kmeans_store.schedules, kmeans_store.names TO %1$I;
            GRANT INSERT (scheduled), UPDATE (attempts, failures, run_at, started_at, worker,
                                              progress, error, version, summary, changes)
                ON kmeans_store.jobs TO %1$I
        $sql$, role, published);
    END IF;
END $$;

-- What belongs to one analysis alone, and so is guarded by privileges and not by policies.
CREATE OR REPLACE FUNCTION kmeans_store.relations_of(analysis text) RETURNS SETOF regclass
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT kmeans_store.tables_of(analysis)
    UNION ALL
    SELECT relation
    FROM (SELECT name FROM kmeans_store.layers AS l WHERE l.analysis = relations_of.analysis
          UNION ALL VALUES (analysis || '_assignments'), (analysis || '_point_versions')) AS views,
         to_regclass(format('kmeans_layers.%I', name)) AS relation
    WHERE relation IS NOT NULL;
END;

-- Who may read those, as a list for GRANT. A later role of an old name has no right on the points.
CREATE OR REPLACE FUNCTION kmeans_store.readers_of(analysis text) RETURNS text
LANGUAGE sql STABLE RETURN (
    SELECT string_agg(quote_ident(role), ', ')
    FROM (SELECT role FROM kmeans_store.grants AS g WHERE g.analysis = readers_of.analysis
          UNION SELECT kmeans_store.owner_of(analysis) UNION SELECT current_user) AS roles
    WHERE has_table_privilege(to_regrole(quote_ident(role)),
                              to_regclass(kmeans_store.part(analysis, 'points')), 'SELECT'));

CREATE OR REPLACE FUNCTION kmeans_store.apply_grant() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relations CONSTANT text := (
        SELECT string_agg(r::text, ', ')
        FROM kmeans_store.relations_of(coalesce(NEW.analysis, OLD.analysis)) AS r);
BEGIN
    IF TG_OP = 'INSERT' THEN
        CALL kmeans_store.admit(NEW.role, analyst => false);
        EXECUTE format('GRANT SELECT ON %s TO %I', relations, NEW.role);
    ELSIF relations IS NOT NULL AND to_regrole(quote_ident(OLD.role)) IS NOT NULL
          AND OLD.role NOT IN (current_user, kmeans_store.owner_of(OLD.analysis)) THEN
        EXECUTE format('REVOKE SELECT ON %s FROM %I', relations, OLD.role);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER apply_grant AFTER INSERT OR DELETE ON kmeans_store.grants
FOR EACH ROW EXECUTE FUNCTION kmeans_store.apply_grant();

-- For the administrator: takes an analysis over, as when its owner's role is gone.
CREATE OR REPLACE PROCEDURE kmeans_store.adopt(name text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former CONSTANT text := kmeans_store.owner_of(name);
    relations CONSTANT text := (SELECT string_agg(r::text, ', ') FROM kmeans_store.relations_of(name) AS r);
BEGIN
    UPDATE kmeans_store.analyses SET owner = current_user WHERE analysis = name;
    IF former <> current_user AND to_regrole(quote_ident(former)) IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %I', relations, former);
    END IF;
END $$;

CREATE OR REPLACE VIEW kmeans.grants WITH (security_invoker) AS
SELECT analysis, role, may_run FROM kmeans_store.grants;

CALL kmeans_store.describe('kmeans.grants', 'Who may read an analysis besides its owner.', ARRAY[
    'role', 'The role, and so all of its members.',
    'may_run', 'Whether it may also have a worker run the analysis again, with the owner''s spec.']);
