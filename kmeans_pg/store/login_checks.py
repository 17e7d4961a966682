"""Making sure that a query gives a worker only the rows that the owner's own login would get.

SET ROLE changes current_user. It leaves session_user, system_user and the worker's settings as they
were, and a policy, view or function may read those. So the session takes what it can of the owner's
login. Then PostgreSQL's parse tree of each query is followed through all the views, policies and
functions that it uses. A query is refused unless every part is known to read nothing that differs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from kmeans_pg.errors import DatabaseError
from kmeans_pg.store import settings
from kmeans_pg.store.connection import driver

# In the text of a parse tree, spaces and braces in names are escaped, so no name can match these.
_SESSION_USER = "SQLVALUEFUNCTION :op 12 "
_RELATION = re.compile(r" :relid (\d+)")
_CALL = re.compile(  # The function, and the bytes of its first argument if that is constant text.
    r" :\w*(?:funcid|fnoid) (\d+)"
    r"(?: [^{}]*:args \(\{CONST :consttype 25 [^{}]*\[ (?:-?\d+ ){4}([-\d ]*)\])?"
)

# Built-in functions that run a query or describe the connection are not parallel safe. These are
# the exceptions to that rule, in both directions.
_READS_LOGIN = ("session_user", "system_user", "show_all_settings")
_READS_SETTING = ("show_config_by_name", "show_config_by_name_missing_ok", "set_config_by_name")
_HARMLESS = re.compile(r"random(_normal)?|current_schemas?|pg_(try_)?advisory_\w+")

_FUNCTIONS = """
SELECT p.oid, p.oid::regprocedure::text, CASE lanname WHEN 'internal' THEN prosrc END,
       CASE WHEN p.oid < 16384 THEN proname END,
       pronamespace::regnamespace::text IN ('kmeans', 'kmeans_store', 'ghcnd')
       OR CASE WHEN p.oid < 16384 OR lanname IN ('c', 'internal') AND prokind <> 'a'
               THEN provolatile = 'i' OR proparallel = 's'
               ELSE provolatile = 'i' AND rolsuper AND EXISTS (
                   SELECT FROM pg_depend
                   WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e') END,
       prosqlbody::text, proargdefaults::text, CASE WHEN prosecdef THEN proowner END
FROM pg_proc AS p JOIN pg_language AS l ON l.oid = prolang JOIN pg_roles AS r ON r.oid = proowner
WHERE p.oid = ANY (%s::oid[])
"""
# Views, and the policies that apply to `reader`. Each comes with the role that reads its tables.
# A partition's or child's own policies do not apply to a query of its parent.
_RULES = """
SELECT 'view ' || c.oid::regclass, ev_action::text,
       CASE WHEN (SELECT option_value::boolean FROM pg_options_to_table(reloptions)
                  WHERE option_name = 'security_invoker') THEN %(user)s::oid ELSE relowner END
FROM pg_class AS c JOIN pg_rewrite ON ev_class = c.oid
WHERE c.oid = ANY (%(relations)s::oid[]) AND relkind = 'v' AND ev_type = '1'
UNION ALL
SELECT format('policy %%I on %%s', polname, polrelid::regclass), polqual::text, r.oid
FROM pg_class AS c JOIN pg_policy ON polrelid = c.oid JOIN pg_roles AS r ON r.oid = %(reader)s::oid
WHERE c.oid = ANY (%(relations)s::oid[]) AND relrowsecurity AND polcmd IN ('r', '*')
  AND polqual IS NOT NULL AND NOT (rolsuper OR rolbypassrls)
  AND (relforcerowsecurity OR NOT pg_has_role(r.oid, relowner, 'USAGE'))
  AND EXISTS (SELECT FROM unnest(polroles) AS role
              WHERE CASE role WHEN 0 THEN true ELSE pg_has_role(r.oid, role, 'USAGE') END)
"""
# The owner's code that PostgreSQL may run though no parse tree shows it, as for a cast or an index.
_IMPLICIT = """
SELECT 'domain ' || contypid::regtype, conbin::text
FROM pg_constraint JOIN pg_type AS t ON t.oid = contypid
WHERE conbin IS NOT NULL AND t.oid >= 16384 AND pg_has_role(typowner, 'MEMBER')
UNION ALL
SELECT pg_describe_object(classid, objid, 0), ' :funcid ' || p.oid
FROM pg_proc AS p JOIN pg_depend ON refclassid = 'pg_proc'::regclass AND refobjid = p.oid
WHERE p.oid >= 16384 AND pg_has_role(proowner, 'MEMBER') AND classid <> ALL (
    '{pg_rewrite, pg_policy, pg_trigger, pg_attrdef, pg_proc}'::regclass[])
"""
_USED_ANYWHERE = """
SELECT FROM (SELECT oid, polqual::text FROM pg_policy
             UNION ALL SELECT oid, ev_action::text FROM pg_rewrite WHERE ev_type = '1'
             UNION ALL SELECT oid, concat(prosrc, prosqlbody, proargdefaults) FROM pg_proc
                       WHERE prorettype <> 'trigger'::regtype) AS objects(oid, code)
WHERE oid >= 16384 AND code ~* %s LIMIT 1
"""
_SYSTEM_USER_IN_CODE = "system_user|:funcid 6311 "
_SESSION_USER_IN_CODE = f"session_user|session_authorization|:funcid 746 |{_SESSION_USER}"


class IdentityError(DatabaseError):
    """The rows may depend on who logged in, and it was not the owner."""


class Impersonation:
    """A transaction that reads for the owner, in a session of another role."""

    def __init__(self, connection: Connection) -> None:
        """Take as much of the owner's login as this session may. It must be in the owner's role."""
        self.raw = raw = driver(connection)
        [(self.owner, self.owner_id, self.has_session_user)] = raw.execute("""
            SELECT current_user, to_regrole(quote_ident(current_user))::oid, rolsuper
            FROM pg_roles WHERE rolname = session_user""")
        if self.has_session_user:
            raw.execute("SELECT set_config('session_authorization', current_user, true)")
        contexts = dict(raw.execute("SELECT lower(name), context FROM pg_settings"))
        owners = settings.of_owners_login(connection)
        custom = [name for name in owners if "." in name and contexts.get(name, "user") == "user"]
        for name in custom:
            raw.execute("SELECT set_config(%s, %s, true)", [name, owners[name]])
        self.shared_settings = {
            *custom,
            *map(str.lower, settings.current(connection)),
            *(name for name in contexts if contexts[name] in ("internal", "postmaster", "sighup")),
            "max_parallel_workers_per_gather",
        }
        options = re.findall(r"(?:-c\s*|--)([^\s=]+)=", raw.info.options.lower())
        workers = {*settings.of_actual_login(connection), *options} - {*owners, *contexts}
        self.has_own_settings = any("." in name for name in workers)

    def check_implicit_code(self) -> None:
        """To be called before a query is parsed, since that may run a domain's constraint."""
        with self._catalog():
            try:
                for place, tree in self.raw.execute(_IMPLICIT).fetchall():
                    self._follow(place, tree, self.owner_id, self.owner_id, set())
            except IdentityError:
                if self._login_matters:
                    raise

    def check(self, tree: str) -> None:
        """Refuse the query that has this parse tree, unless its rows are surely the owner's."""
        with self._catalog():
            self._follow("the query", tree, self.owner_id, self.owner_id, set())

    @contextmanager
    def _catalog(self) -> Iterator[None]:
        """None of the owner's functions and operators may be found in the block."""
        with self.raw.transaction(force_rollback=True):
            self.raw.execute("SET LOCAL search_path = pg_catalog, pg_temp")
            yield

    def _follow(self, place: str, tree: str, reader: int, user: int, seen: set[Any]) -> None:
        """The policies of `reader` apply to the tree's tables, and `user` is its current_user."""
        if (tree, reader, user) in seen:
            return
        seen.add((tree, reader, user))
        if _SESSION_USER in tree and not self.has_session_user:
            raise self._refusal(f"{place} uses session_user")
        self._follow_calls(place, tree, user, seen)
        if relations := _RELATION.findall(tree):
            asked = {"relations": relations, "reader": reader, "user": user}
            for name, rule, its_reader in self.raw.execute(_RULES, asked).fetchall():
                self._follow(name, rule, its_reader, user, seen)

    def _follow_calls(self, place: str, tree: str, user: int, seen: set[Any]) -> None:
        calls = [(int(oid), argument) for oid, argument in _CALL.findall(tree)]
        functions = self.raw.execute(_FUNCTIONS, [[oid for oid, _ in calls]]).fetchall()
        for oid, name, symbol, built_in, is_known, body, defaults, definer in functions:
            if defaults:
                self._follow(f"function {name}", defaults, user, user, seen)
            if symbol in _READS_SETTING:
                for argument in {argument for called, argument in calls if called == oid}:
                    self._check_setting(place, argument)
            elif symbol in _READS_LOGIN:
                if not (symbol == "session_user" and self.has_session_user):
                    raise self._refusal(f"{place} calls {name}")
            elif is_known or _HARMLESS.fullmatch(built_in or ""):
                continue
            elif body:
                self._follow(f"function {name}", body, definer or user, definer or user, seen)
            elif not self.has_session_user or self._login_matters:
                raise self._refusal(f"{place} calls {name}, which cannot be checked")

    def _check_setting(self, place: str, argument: str) -> None:
        name = bytes(int(byte) % 256 for byte in argument.split()).decode(errors="replace").lower()
        if not name:
            raise self._refusal(f"{place} reads a setting whose name is not a constant")
        if name in self.shared_settings or (
            name == "session_authorization" and self.has_session_user
        ):
            return
        [(is_set,)] = self.raw.execute("SELECT current_setting(%s, true) IS NOT NULL", [name])
        if is_set:
            raise self._refusal(f'{place} reads the setting "{name}"')

    @cached_property
    def _login_matters(self) -> bool:
        """Whether code that cannot be followed could find anything that tells the logins apart."""
        words = _SYSTEM_USER_IN_CODE + (
            "" if self.has_session_user else f"|{_SESSION_USER_IN_CODE}"
        )
        return self.has_own_settings or bool(self.raw.execute(_USED_ANYWHERE, [words]).rowcount)

    def _refusal(self, cause: str) -> IdentityError:
        return IdentityError(
            f'Another role cannot be sure to read only the rows that "{self.owner}" may: {cause}.',
            f'Use a worker or a session that logs in as "{self.owner}". Or test current_user in '
            "place of the login, and write functions in SQL with RETURN or BEGIN ATOMIC.",
        )
