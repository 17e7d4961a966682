-- CALL kmeans.run: submit a job, and wait for it.

-- The seconds after which a worker is not likely to come back. The QGIS plugin waits as long.
CREATE OR REPLACE FUNCTION kmeans_store.patience() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 10;

-- Waits until a job has ended, or has had no worker for that long.
CREATE OR REPLACE FUNCTION kmeans_store.await(job bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    began CONSTANT timestamptz := clock_timestamp();
    checked timestamptz := began;
    alive timestamptz := began;
BEGIN
    WHILE EXISTS (SELECT FROM kmeans_store.jobs WHERE id = job AND finished_at IS NULL) LOOP
        PERFORM pg_sleep(least(0.002 + date_part('epoch', clock_timestamp() - began) / 100, 0.25));
        CONTINUE WHEN clock_timestamp() < checked + interval '0.5 s';
        checked := clock_timestamp();
        IF (SELECT worker_alive FROM kmeans.jobs WHERE id = job) THEN
            alive := checked;
        END IF;
        EXIT WHEN checked > alive + make_interval(secs => kmeans_store.patience());
    END LOOP;
END $$;

-- The version that a finished job stands for, with what the run said. Or else the job's error.
CREATE OR REPLACE FUNCTION kmeans_store.outcome(job bigint) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ended record;
    said text;
BEGIN
    SELECT analysis, state, error, version, summary INTO ended FROM kmeans.jobs WHERE id = job;
    IF NOT FOUND OR ended.state = 'cancelled' THEN
        RAISE 'Job % was cancelled by another session', job;
    ELSIF ended.state = 'failed' THEN
        RAISE USING MESSAGE = ended.error, DETAIL = format('This is job %s in kmeans.jobs.', job);
    END IF;
    FOR said IN SELECT unnest(notes || verdict) FROM kmeans_store.versions
                WHERE (analysis, version) = (ended.analysis, ended.version)
                UNION ALL SELECT ended.summary LOOP
        CONTINUE WHEN said IS NULL;
        RAISE NOTICE '%', said;
    END LOOP;
    RETURN coalesce(ended.version, kmeans_store.current_number(ended.analysis));
END $$;

-- What the server says to a COMMIT inside a function or a transaction block, in its language.
CREATE OR REPLACE FUNCTION kmeans_store.commit_refusal() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    RETURN SQLERRM;
END $$;

-- A procedure that commits may not set its own search path, so this names the schema of everything.
CREATE OR REPLACE PROCEDURE kmeans.run(
    analysis text, spec jsonb DEFAULT NULL, INOUT version integer DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    job bigint;
    interruption pg_catalog.text;
BEGIN
    -- A COMMIT under an exception handler always fails. Its message tells whether a real one would.
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        IF SQLERRM OPERATOR(pg_catalog.=) kmeans_store.commit_refusal() THEN
            RAISE active_sql_transaction USING
                MESSAGE = 'kmeans.run cannot run inside a transaction, as a worker would not see its job',
                HINT = 'Send the CALL alone, with autocommit on. Or use kmeans.submit, which does not wait.';
        END IF;
    END;
    job := kmeans_store.enqueue(analysis, spec, kmeans_store.settings(),
                                pg_catalog.current_schemas(false), true);
    SET LOCAL synchronous_commit = off;  -- The worker's commits flush this one too.
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    BEGIN
        PERFORM kmeans_store.await(job);
    EXCEPTION WHEN query_canceled THEN
        interruption := SQLERRM;
    END;
    IF kmeans_store.withdraw(job) THEN
        COMMIT;
        IF interruption IS NOT NULL THEN
            RAISE query_canceled USING MESSAGE = interruption,
                DETAIL = pg_catalog.format('Job %s is cancelled, and makes no version.', job);
        END IF;
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = pg_catalog.format('The worker stopped, so job %s is cancelled', job),
            HINT = 'Its log may say why. Start one with `kmeans-pg worker`.';
    END IF;
    version := kmeans_store.outcome(job);
END $$;

COMMENT ON PROCEDURE kmeans.run IS
    'Has a worker run an analysis, waits, and returns the version. The spec holds the options to change.';
