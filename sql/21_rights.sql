-- Who may see and change what. Row security is the one mechanism: the public views run with their
-- caller's rights, and every table shows only the rows of the analyses that the caller may see.

CREATE OR REPLACE FUNCTION kmeans_store.acts_as(role text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(pg_has_role(to_regrole(quote_ident(role)), 'USAGE'), false);
