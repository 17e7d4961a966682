-- The queue. A job runs with the rights of `run_as`, the analysis's owner, and only a worker whose
-- role is a member of that one takes it.

-- Whether the caller acts as a role that a job names. A later role of that name is not the one that
-- submitted the job, and does not own its analysis.
CREATE OR REPLACE FUNCTION kmeans_store.is_party(role text, analysis text, submitter oid)
RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN kmeans_store.acts_as(role) AND to_regrole(quote_ident(role))::oid = submitter
    OR kmeans_store.holds(role, analysis, 'INSERT');

CALL kmeans_store.set_policy('kmeans_store.jobs', 'readers', $$FOR SELECT USING (
    kmeans_store.is_party(submitted_by, analysis, submitter)
    OR kmeans_store.is_party(run_as, analysis, submitter))$$);
CALL kmeans_store.set_policy('kmeans_store.jobs', 'submitters', $$FOR INSERT WITH CHECK (
    run_as = coalesce(kmeans_store.owner_of(analysis), current_user)
    AND (kmeans_store.acts_as(run_as)
         OR spec IS NULL AND NOT fresh AND NOT scheduled
            AND analysis IN (SELECT analysis FROM kmeans_store.grants WHERE may_run)))$$);
CALL kmeans_store.set_policy('kmeans_store.jobs', 'cancellers', $$FOR UPDATE
    USING (kmeans_store.is_party(submitted_by, analysis, submitter) AND finished_at IS NULL)
    WITH CHECK (state = 'cancelled')$$);
CALL kmeans_store.set_policy('kmeans_store.jobs', 'workers',
    'FOR UPDATE USING (kmeans_store.is_party(run_as, analysis, submitter))');
CALL kmeans_store.set_policy('kmeans_store.jobs', 'owners',
    'FOR DELETE USING (kmeans_store.is_party(run_as, analysis, submitter))');

-- A worker holds this advisory lock for as long as it works on the job, so it ends with the worker.
CREATE OR REPLACE FUNCTION kmeans_store.job_lock(id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE RETURN (x'6b6d'::bigint << 48) + id;

-- And it shares this one with the other workers of its role, for as long as it is connected.
CREATE OR REPLACE FUNCTION kmeans_store.worker_lock(role text) RETURNS bigint
LANGUAGE sql STABLE RETURN (x'6b6e'::bigint << 48) + to_regrole(quote_ident(role))::oid::bigint;

CREATE OR REPLACE FUNCTION kmeans_store.held_locks() RETURNS SETOF bigint
LANGUAGE sql BEGIN ATOMIC
    SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
    WHERE locktype = 'advisory' AND granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
END;

-- A worker needs the owner's rights, and to SET ROLE to it. From PostgreSQL 16 on, those are apart.
CREATE OR REPLACE FUNCTION kmeans_store.may_serve(worker text, run_as text) RETURNS boolean
LANGUAGE sql STABLE RETURN (
    SELECT bool_and(pg_has_role(to_regrole(quote_ident(worker)), to_regrole(quote_ident(run_as)), way))
    FROM unnest(ARRAY['USAGE', CASE WHEN current_setting('server_version_num')::integer < 160000
                                    THEN 'MEMBER' ELSE 'SET' END]) AS way);

-- The role of each worker that is alive.
CREATE OR REPLACE FUNCTION kmeans_store.living_workers() RETURNS SETOF text
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT rolname::text FROM kmeans_store.held_locks() AS key
    JOIN pg_roles ON oid::bigint = key & x'ffffffff'::bigint WHERE key >> 32 = x'6b6e0000'::bigint;
END;

CREATE OR REPLACE FUNCTION kmeans_store.has_worker(run_as text) RETURNS boolean
LANGUAGE sql STABLE RETURN EXISTS (
    SELECT FROM kmeans_store.living_workers() AS worker WHERE kmeans_store.may_serve(worker, run_as));

CREATE OR REPLACE FUNCTION kmeans.has_worker(analysis text DEFAULT NULL) RETURNS boolean
LANGUAGE sql STABLE
RETURN kmeans_store.has_worker(coalesce(kmeans_store.owner_of(analysis), current_user));

COMMENT ON FUNCTION kmeans.has_worker IS
    'Whether a worker is alive that can run this analysis, or a new one of the caller''s.';

-- An error can quote a value of the source, which a reader who submitted the job may not see. So
-- nobody is granted these columns, and this view reads them with the administrator's rights. A summary
-- is for those who may still read the versions.
CREATE OR REPLACE VIEW kmeans_store.job_details WITH (security_barrier) AS
SELECT id, CASE WHEN is_owner THEN progress END AS progress,
       CASE WHEN is_owner OR error IS NULL THEN error
            ELSE 'The attempt failed. The owner of the analysis can see why, in kmeans.jobs.' END AS error,
       CASE WHEN analysis = ANY ((SELECT kmeans_store.visible())::text[]) THEN summary END AS summary,
       CASE WHEN analysis = ANY ((SELECT kmeans_store.visible())::text[]) THEN changes END AS changes
FROM kmeans_store.jobs,
     LATERAL (SELECT has_column_privilege('kmeans_store.jobs'::regclass, 'error', 'SELECT')
                     OR kmeans_store.is_party(run_as, analysis, submitter)) AS caller(is_owner)
WHERE is_owner OR kmeans_store.is_party(submitted_by, analysis, submitter);

CREATE OR REPLACE VIEW kmeans.jobs WITH (security_invoker) AS
SELECT id, analysis, state, details.progress, details.error, version,
       CASE state
           WHEN 'running' THEN kmeans_store.job_lock(id) IN (SELECT kmeans_store.held_locks())
           ELSE EXISTS (SELECT FROM unnest(ARRAY(SELECT kmeans_store.living_workers())) AS role
                        WHERE kmeans_store.may_serve(role, run_as)) END AS worker_alive,
       worker, attempts, spec, fresh, scheduled, submitted_by, submitted_at, run_at, started_at,
       finished_at, details.summary, details.changes
FROM kmeans_store.jobs LEFT JOIN kmeans_store.job_details AS details USING (id);

CALL kmeans_store.describe('kmeans.jobs', 'Runs that are queued for a worker, and what came of them.', ARRAY[
    'id', 'What kmeans.submit returned.',
    'state', 'queued, running, done, held (see kmeans.accept), unchanged (the same rows), failed or cancelled.',
    'progress', 'What the worker is doing. Only the owner of the analysis sees it.',
    'error', 'Why the last attempt failed. Only the owner of the analysis sees the cause.',
    'version', 'The version that it made.',
    'worker_alive', 'For a running job, whether its worker lives; else whether one is there to take it.',
    'worker', 'The host and process that took it last.',
    'attempts', 'How often a worker has started it.',
    'spec', 'The options that it changes.',
    'fresh', 'Whether it chooses and starts anew.',
    'scheduled', 'Whether a schedule queued it.',
    'submitted_by', 'The role that queued it.',
    'submitted_at', 'When it was queued.',
    'run_at', 'The earliest time of its next attempt.',
    'started_at', 'When its last attempt began.',
    'finished_at', 'When it ended for good.',
    'summary', 'What changed, in a few sentences.',
    'changes', 'The numbers of the summary. NULL unless it made a version that follows another.']);

CREATE OR REPLACE VIEW kmeans.schedules WITH (security_invoker) AS
SELECT analysis, cron, timezone, keep, reload, paused,
       CASE WHEN NOT paused THEN next_run END AS next_run,
       kmeans_store.has_worker(kmeans_store.owner_of(analysis)) AS worker_alive, hold_above
FROM kmeans_store.schedules;

CALL kmeans_store.describe('kmeans.schedules', 'When analyses are run again.', ARRAY[
    'cron', 'Minute, hour, day of the month, month and day of the week.',
    'timezone', 'The time zone in which they are read.',
    'keep', 'How many versions are kept when a scheduled job publishes one. NULL keeps all.',
    'reload', 'Whether NOAA''s station list is downloaded first.',
    'paused', 'Whether it is paused.',
    'next_run', 'When it is next due.',
    'worker_alive', 'Whether a worker is there to serve it.',
    'hold_above', 'A version that changes more than this share of the rows waits for kmeans.accept.']);

-- The session's settings that decide what a spec means: which tables a filter names, and how values
-- are read and written. A version keeps them, so that a re-run by anyone reads the same rows.
CREATE OR REPLACE FUNCTION kmeans_store.settings() RETURNS jsonb LANGUAGE sql STABLE
RETURN (SELECT jsonb_object_agg(name, current_setting(name)) FROM unnest(ARRAY[
            'search_path', 'TimeZone', 'timezone_abbreviations', 'DateStyle', 'IntervalStyle',
            'extra_float_digits', 'bytea_output', 'xmlbinary', 'xmloption', 'array_nulls',
            'standard_conforming_strings', 'backslash_quote', 'transform_null_equals', 'lc_monetary',
            'lc_numeric', 'lc_time', 'default_text_search_config', 'gin_fuzzy_search_limit']) AS name)
    -- A session has these only once it has used pg_trgm.
    || (SELECT jsonb_object_agg(name, coalesce(nullif(current_setting(name, true), ''), fallback))
        FROM (VALUES ('pg_trgm.similarity_threshold', '0.3'),
                     ('pg_trgm.word_similarity_threshold', '0.6'),
                     ('pg_trgm.strict_word_similarity_threshold', '0.5')) AS trigrams(name, fallback));

CREATE OR REPLACE FUNCTION kmeans_store.withdraw(job bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE kmeans_store.jobs SET state = 'cancelled', finished_at = clock_timestamp()
    WHERE id = job AND finished_at IS NULL;
    RETURN FOUND;
END $$;

CREATE OR REPLACE FUNCTION kmeans.cancel(job_id bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM kmeans_store.jobs WHERE id = job_id) THEN
        RAISE no_data_found USING MESSAGE = format('There is no job %s, or it is not yours', job_id),
            HINT = 'kmeans.jobs lists the jobs.';
    END IF;
    RETURN kmeans_store.withdraw(job_id);
END $$;

COMMENT ON FUNCTION kmeans.cancel IS
    'Cancels a job, which then makes no version. Returns false if it had already finished.';

-- Any role can listen to any channel, so the payload says no more than which job to look at.
CREATE OR REPLACE FUNCTION kmeans_store.announce_job() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NEW.state = 'queued' THEN
        NOTIFY kmeans_queue;
    ELSIF NEW.finished_at IS NOT NULL THEN
        PERFORM pg_notify('kmeans_jobs', json_build_object('id', NEW.id, 'state', NEW.state)::text);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER announce_job AFTER INSERT OR UPDATE OF state ON kmeans_store.jobs
FOR EACH ROW EXECUTE FUNCTION kmeans_store.announce_job();

-- An idle worker sleeps until the next schedule is due, so it must hear of a change.
CREATE OR REPLACE FUNCTION kmeans_store.wake_workers() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NOTIFY kmeans_queue;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER wake_workers AFTER INSERT OR UPDATE ON kmeans_store.schedules
FOR EACH ROW EXECUTE FUNCTION kmeans_store.wake_workers();
