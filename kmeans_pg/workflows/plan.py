"""What a request comes to, given the analysis as it stands."""

from dataclasses import dataclass

from sqlalchemy import Connection

from kmeans_pg import progress
from kmeans_pg.records import Header
from kmeans_pg.spec import Options, Ref, Spec
from kmeans_pg.store import catalog, jobs, relation
from kmeans_pg.store.asking import Ask
from kmeans_pg.store.catalog import Analysis
from kmeans_pg.store.relation import Relation
from kmeans_pg.store.settings import Settings, completed, under, with_keys_of
from kmeans_pg.workflows.inherit import Request


@dataclass(frozen=True)
class Plan:
    request: Request
    analysis: Analysis | None
    current: Header | None
    options: Options  # Those to save, for the next run to inherit.
    settings: Settings
    table: Relation
    spec: Spec

    def stands(self, connection: Connection) -> bool:
        """Whether the analysis is still as it was when the plan was made."""
        return catalog.analysis(connection, self.request.analysis) == self.analysis


def settle(connection: Connection, ask: Ask, request: Request, asker: Settings) -> Plan:
    """Resolve the options against the source. `asker` holds the settings of whoever asked."""
    analysis = catalog.to_run(connection, request.analysis)
    current = analysis and catalog.header(connection, Ref(request.analysis))
    asker = completed(connection, asker, by_owner=True)
    # A saved source has its schema: a role that may only ask for a re-run has no say in the path.
    with under(connection, asker if "source" in request.given else {}):
        table = relation.find(ask, request.source(current))
    if not analysis and "source" not in request.given:
        _say_it_is_new(connection, request.analysis)
    options = request.options(table.spelling, current)
    spec = table.resolve(Spec.parse(options))
    spec.check_limits()
    settings = asker
    if current and current.spec["source"] == spec.source:
        # A filter means what it meant to its author, and keys keep their spelling.
        saved = completed(connection, current.settings, by_owner=not jobs.made(connection, current))
        settings = with_keys_of(saved, asker) if "where" in request.given else saved
    return Plan(request, analysis, current, options, settings, table, spec)


def _say_it_is_new(connection: Connection, name: str) -> None:
    """A slip in the name, or a forgotten --from, would otherwise pass unseen."""
    from difflib import get_close_matches

    alike = get_close_matches(name, catalog.names(connection), n=1)
    mend = f'For a version of "{alike[0]}", use that name.' if alike else "--from names other rows."
    progress.log.info(f"{name} is a new analysis, of {Spec.source}. {mend}")
