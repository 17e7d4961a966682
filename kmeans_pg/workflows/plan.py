"""What a request comes to, given the analysis as it stands: its options, and what it inherits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import Connection

from kmeans_pg import algorithms, messages, progress
from kmeans_pg.errors import NotFoundError, closest
from kmeans_pg.options import Options, spell
from kmeans_pg.records import Header, Snapshot
from kmeans_pg.spec import Ref, Spec, all_options, in_order
from kmeans_pg.store import catalog, jobs, relation
from kmeans_pg.store.catalog import Analysis
from kmeans_pg.store.relation import Relation
from kmeans_pg.store.settings import Settings, completed, under, with_keys_of
from kmeans_pg.store.user_queries import Ask


class Request(NamedTuple):
    """What a user asked of a run."""

    analysis: str
    given: Options
    fresh: bool = False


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

    def in_space_of(self, rows: Snapshot) -> "Plan":
        """The plan with its space, and without inherited lengths whose unit that has changed."""
        spec, stale = self.spec.in_space_of(rows.srid), {}
        messages.report(self.spec.assumed_space(rows.srid))
        if self.current and (spec.space, spec.srid_of(rows.srid)) != self.current.space:
            stale = {
                name: value
                for name, value in self.options.items()
                if all_options()[name].is_length and name not in self.request.given
                if not str(value)[-1].isalpha()
            }
        if stale:
            messages.report([messages.STALE_LENGTHS(options=spell(stale))])
        options = {name: value for name, value in self.options.items() if name not in stale}
        kept = {name: value for name, value in spec.algorithm_options.items() if name not in stale}
        return replace(self, options=options, spec=replace(spec, algorithm_options=kept))

    def continues(self, current: Header, srid: int) -> bool:
        """Whether the run may reuse the choices and the centroids of the current version."""
        now = self.spec.json()
        decisive = (name for name, option in all_options().items() if option.starts_over)
        same = srid == current.srid and all(now[name] == current.spec[name] for name in decisive)
        return same and not self.request.fresh

    def kept_choices(self, current: Header) -> set[str]:
        """The options whose chosen values still hold, so that only the data make a change."""
        given = self.request.given
        changed = {
            name
            for name, value in given.items()
            if value not in (current.options.get(name), current.spec[name])
        }
        return {
            name
            for name, option in all_options().items()
            if option.depends_on and changed.isdisjoint(option.depends_on)
            if given.keys().isdisjoint((name, *option.chosen_by))
        }


def resolve(
    connection: Connection, ask: Ask, request: Request, asker: Settings, must_exist: bool
) -> Plan:
    """Resolve the options against the source. `asker` holds the settings of whoever asked."""
    name, given, _ = request
    if must_exist and not catalog.analysis(connection, name):
        raise NotFoundError(f"{name} was dropped during the run.")
    analysis = catalog.to_run(connection, name)
    current = analysis and catalog.header(connection, Ref(name))
    asker = completed(connection, asker, by_owner=True)
    source = ((current.options if current else {}) | given).get("source") or Spec.source
    # A saved source has its schema: a role that may only ask for a re-run has no say in the path.
    with under(connection, asker if "source" in given else {}):
        table = relation.find(ask, source)
    if not analysis and "source" not in given:
        _say_it_is_new(connection, name)
    merged = _inherited(current, given, table.spelling) | given | {"source": table.spelling}
    options = in_order({name: value for name, value in merged.items() if value is not None})
    spec = table.resolve(Spec.parse(options))
    messages.report(spec.unused(given))
    settings = asker
    if current and current.spec["source"] == spec.source:
        # A filter means what it meant to its author, and keys keep their spelling.
        saved = completed(connection, current.settings, by_owner=not jobs.made(connection, current))
        settings = with_keys_of(saved, asker) if "where" in given else saved
    return Plan(request, analysis, current, options, settings, table, spec)


def _inherited(current: Header | None, given: Options, source: str) -> Options:
    """The saved options that are not given again. Those for another source's columns are gone."""
    if current is None:
        return {}
    saved = dict(current.options)
    if saved["source"] != source:
        own = [a for a in saved.pop("algorithms", []) if not algorithms.make(a).column]
        saved = {name: value for name, value in saved.items() if not all_options()[name].of_source}
        saved |= {"algorithms": own} if own else {}
    if saved["source"] != source or source == Spec.source:
        del saved["source"]
    if inherited := {name: value for name, value in saved.items() if name not in given}:
        messages.report([messages.INHERITED(version=current.ref, options=spell(inherited))])
    return inherited


def _say_it_is_new(connection: Connection, name: str) -> None:
    """A slip in the name, or a forgotten --from, would otherwise pass unseen."""
    advice = "To cluster another table, pass --from TABLE."
    if alike := closest(name, catalog.names(connection)):
        advice = f'For a version of "{alike}", use that name.'
    progress.log.info(messages.NEW_ANALYSIS(name=name, source=Spec.source, advice=advice))
