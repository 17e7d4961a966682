-- Held versions: stored, but not current until the owner accepts them.

-- The next version adds its points after those of a held one, so these are indexed at once too.
CREATE OR REPLACE FUNCTION kmeans_store.index_held() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    CALL kmeans_store.index_version(NEW.analysis, NEW.version);
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER index_held AFTER INSERT ON kmeans_store.holds
FOR EACH ROW EXECUTE FUNCTION kmeans_store.index_held();

-- A version that becomes current is accepted, also by a rollback. It ends the earlier holds for good,
-- as they could undo a repair, or options that the owner has changed since.
CREATE OR REPLACE FUNCTION kmeans_store.release_hold() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM kmeans_store.holds WHERE (analysis, version) = (NEW.analysis, NEW.current_version);
    UPDATE kmeans_store.holds SET overtaken = true
    WHERE analysis = NEW.analysis AND version < NEW.current_version AND NOT overtaken;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER release_hold AFTER UPDATE OF current_version ON kmeans_store.analyses
FOR EACH ROW EXECUTE FUNCTION kmeans_store.release_hold();

CREATE OR REPLACE FUNCTION kmeans.accept(analysis text, version integer DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    accepted integer;
BEGIN
    PERFORM kmeans_store.check_owner(analysis, 'accept a version of');
    PERFORM pg_advisory_xact_lock(hashtextextended('kmeans_pg analysis ' || analysis, 0));
    SELECT max(h.version) INTO accepted FROM kmeans_store.holds AS h
    WHERE h.analysis = analysis AND h.version = coalesce(version, h.version) AND NOT h.overtaken;
    IF accepted IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = coalesce('Version ' || version || ' of ' || analysis || ' is not waiting to be accepted',
                               format('No version of %s is waiting to be accepted', analysis)),
            HINT = format('`kmeans-pg list %s` shows the versions, and `kmeans-pg rollback` makes '
                          'any of them current.', analysis);
    END IF;
    UPDATE kmeans_store.analyses AS a SET current_version = accepted WHERE a.analysis = analysis;
    RETURN accepted;
END $$;

COMMENT ON FUNCTION kmeans.accept IS
    'Makes a held version current, by default the newest, and returns its number. For the owner only.';
