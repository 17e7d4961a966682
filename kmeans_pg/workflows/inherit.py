"""What a run takes over from the current version of its analysis."""

from dataclasses import dataclass

from kmeans_pg import progress
from kmeans_pg.records import Header
from kmeans_pg.spec import COLUMN_OPTIONS, Options, Spec, spell

# While these stay the same, an earlier k, eps and centroids mean what they meant.
_GROUND = ("source", "space", "features")
# The options that a run may choose by itself, and those whose mention makes it choose again.
_CHOICES = {"k": ("k", "choose"), "eps": ("eps", "location_share")}


@dataclass(frozen=True)
class Request:
    """What a user asked of a run."""

    analysis: str
    given: Options
    fresh: bool = False

    def options(self, current: Header | None) -> Options:
        """The options to run with and to save: those given, over those of the current version."""
        saved = dict(current.options) if current else {}
        if current and self.given.get("source", saved["source"]) != saved["source"]:
            saved = _without_columns(saved)
        inherited = {name: value for name, value in saved.items() if name not in self.given}
        if current and (shown := {n: v for n, v in inherited.items() if v != Spec.source}):
            progress.note(f"Inherited from {current.ref}: {spell(shown)}")
        return {name: value for name, value in (saved | self.given).items() if value is not None}

    def kept(self, spec: Spec, current: Header | None) -> Options:
        """The k and eps that were chosen from the data before, so that only data make a change."""
        if current is None or not self.continues(spec, current):
            return {}
        chosen = {
            "k": "kmeans" in current.algorithms and (not spec.k or spec.k.low < spec.k.high),
            "eps": "dbscan" in current.algorithms and not spec.eps,
        }
        return {
            name: current.spec[name]
            for name, rivals in _CHOICES.items()
            if chosen[name] and not self.given.keys() & rivals
        }

    def continues(self, spec: Spec, current: Header) -> bool:
        """Whether the run stands on the same ground as the current version, and may build on it."""
        now = spec.json()
        return not self.fresh and all(now[name] == current.spec[name] for name in _GROUND)


def _without_columns(saved: Options) -> Options:
    kept = {name: value for name, value in saved.items() if name not in COLUMN_OPTIONS}
    algorithms = [a for a in kept.pop("algorithms", []) if not a.startswith("column:")]
    return kept | ({"algorithms": algorithms} if algorithms else {})
