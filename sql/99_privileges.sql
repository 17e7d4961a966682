-- Nothing is open to PUBLIC, and those who were admitted before an upgrade get what it added.

REVOKE ALL ON ALL ROUTINES IN SCHEMA kmeans, kmeans_store, ghcnd FROM PUBLIC;

DO $$
DECLARE
    member record;
BEGIN
    FOR member IN
        SELECT rolname, EXISTS (SELECT FROM pg_class, aclexplode(relacl) AS held
                                WHERE pg_class.oid = 'kmeans_store.analyses'::regclass
                                  AND held.grantee = acl.grantee
                                  AND held.privilege_type = 'INSERT') AS analyst
        FROM pg_namespace, aclexplode(nspacl) AS acl, pg_roles
        WHERE nspname = 'kmeans_store' AND pg_roles.oid = acl.grantee AND acl.grantee <> nspowner
    LOOP
        CALL kmeans_store.admit(member.rolname, member.analyst);
    END LOOP;
END $$;
