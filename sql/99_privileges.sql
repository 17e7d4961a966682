-- Nothing is open to PUBLIC, and those who were admitted before an upgrade get just what they need now.

REVOKE ALL ON ALL ROUTINES IN SCHEMA kmeans, kmeans_store, ghcnd FROM PUBLIC;

DO $$
DECLARE
    analysts CONSTANT oid[] := ARRAY(
        SELECT grantee FROM pg_class, aclexplode(relacl)
        WHERE oid = 'kmeans_store.analyses'::regclass AND privilege_type = 'INSERT');
    relation regclass;
    member record;
BEGIN
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO pg_read_all_data', kmeans_store.functions());
    FOR relation IN SELECT oid FROM pg_class
                    WHERE relnamespace = 'kmeans_store'::regnamespace AND NOT relispartition
                      AND relname !~ '_keys_[0-9a-f]{8}$' LOOP
        CALL kmeans_store.make_private(relation);
    END LOOP;
    FOR member IN SELECT rolname, grantee FROM pg_namespace, aclexplode(nspacl), pg_roles
                  WHERE nspname = 'kmeans_store' AND pg_roles.oid = grantee AND grantee <> nspowner LOOP
        CALL kmeans_store.admit(member.rolname, analyst => member.grantee = ANY (analysts));
    END LOOP;
END $$;
