"""Regional frequency analysis of a version's clusters: computed once, and stored with it."""

from collections import defaultdict

from sqlalchemy import Engine

from kmeans_pg import progress
from kmeans_pg.errors import DataError, NotFoundError
from kmeans_pg.rainfall import region_store
from kmeans_pg.rainfall.region_store import Member, Row
from kmeans_pg.records import Header
from kmeans_pg.spec import Ref
from kmeans_pg.store import catalog, stored, tables
from kmeans_pg.store.connection import transaction
from kmeans_pg.workflows import version_admin


def analyse(engine: Engine, ref: Ref) -> list[Row]:
    """The regions of the algorithm that the reference names, or else of every algorithm."""
    with transaction(engine, read_only=True) as connection:
        version = catalog.header(connection, ref)
        wanted = [ref.algorithm] if ref.algorithm else version.algorithms
        found = [
            row for row in region_store.read(connection, version) if row["algorithm"] in wanted
        ]
        clusters = stored.rows(
            connection, version, tables.clusters, "algorithm", "cluster_id", "size"
        )
        lacking = {row["algorithm"] for row in clusters} - {row["algorithm"] for row in found}
        pending = [algorithm for algorithm in wanted if algorithm in lacking]
        is_mine = catalog.existing(connection, ref.analysis).is_mine
        if found and not (pending and is_mine):
            progress.note(
                f"These are the regions that were stored with {version.ref}. For newer records, "
                f"make a new version with `kmeans-pg run {ref.analysis}`."
            )
            return found
        if pending and not is_mine:
            raise NotFoundError(
                f"{version.ref} has no regions yet.",
                f"Its owner has to run `kmeans-pg regions {version.ref}` first.",
            )
        members = {name: region_store.members(connection, version, name) for name in pending}
    if not pending:
        raise DataError(f"{ref} has no clusters: every point is noise.", "Try a larger --eps.")
    computed = {
        name: _analyse_clusters(
            version, members[name], [c for c in clusters if c["algorithm"] == name]
        )
        for name in pending
    }
    with version_admin.changing(engine, ref.analysis) as connection:
        catalog.header(connection, Ref(version.analysis, version.number))  # It may be pruned.
        stored_since = {row["algorithm"] for row in region_store.read(connection, version)}
        for name in computed.keys() - stored_since:
            region_store.write(connection, version, name, computed[name])
        return [row for row in region_store.read(connection, version) if row["algorithm"] in wanted]


def _analyse_clusters(version: Header, members: list[Member], clusters: list[Row]) -> list[Row]:
    from kmeans_pg.rainfall.frequency.study import MIN_YEARS, analyse_region, is_usable

    by_cluster = defaultdict(list)
    for member in members:
        if is_usable(member.maxima):
            by_cluster[member.cluster_id].append(member)
    if not by_cluster:
        raise DataError(
            f"No point of {version.ref} is a station with {MIN_YEARS} annual maxima of rainfall.",
            "Load daily records with `kmeans-pg load`, and cluster rows whose ids are GHCND's.",
        )
    found = []
    for done, cluster in enumerate(clusters):
        progress.step(f"Simulating the regions of {cluster['algorithm']}", done, len(clusters))
        own = by_cluster[cluster["cluster_id"]]
        region = analyse_region(
            [m.years for m in own], [m.maxima for m in own], version.spec["seed"]
        )
        for station, member in zip(region["stations"], own, strict=True):
            station |= {"source_id": member.source_id, "label": member.label, "geom": member.geom}
        left_out = cluster["size"] - len(own)
        found.append(region | {"cluster_id": cluster["cluster_id"], "n_left_out": left_out})
    return found
