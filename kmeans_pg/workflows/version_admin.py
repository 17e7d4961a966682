"""What an owner does with the versions that there are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from sqlalchemy import Connection, Engine

from kmeans_pg import progress
from kmeans_pg.errors import DataError, NotFoundError, OptionError
from kmeans_pg.spec import Ref, check_name
from kmeans_pg.store import catalog, jobs, layer_copies, schedules, styles, version_admin
from kmeans_pg.store.connection import lock, transaction


@contextmanager
def changing(engine: Engine, name: str) -> Iterator[Connection]:
    """A transaction in which the owner has an analysis to itself."""
    with transaction(engine) as connection:
        catalog.owned(connection, check_name(name))
        lock(connection, f"analysis {name}")
        yield connection


def name_cluster(engine: Engine, ref: Ref, cluster_id: int, text: str | None) -> str:
    """Returns the reference in full, with the algorithm whose cluster that is."""
    if not isinstance(cluster_id, Integral) or not 0 <= cluster_id < 2**31:
        raise OptionError(f"{cluster_id!r} is not a cluster's id.", "Ids count from 0.")
    if text is not None and (not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text)):
        raise OptionError(f"A name must be text, which {text!r} is not.")
    with changing(engine, ref.analysis) as connection:
        version = catalog.header(connection, ref)
        algorithm = ref.algorithm or version.main_algorithm
        version_admin.name(connection, ref.analysis, algorithm, int(cluster_id), text)
    return f"{version.ref}:{algorithm}"


def pin(engine: Engine, ref: Ref, pinned: bool) -> str:
    with changing(engine, ref.analysis) as connection:
        version = catalog.header(connection, ref)
        version_admin.pin(connection, version, pinned)
    return version.ref


def rollback(engine: Engine, ref: Ref) -> str:
    if ref.version is None:
        raise OptionError("Which version?", f"Name it, as in {ref.analysis}@1.")
    with changing(engine, ref.analysis) as connection:
        version_admin.make_current(connection, catalog.header(connection, ref))
        _halt(connection, ref.analysis)
    return str(ref)


def accept(engine: Engine, ref: Ref) -> str:
    with changing(engine, ref.analysis) as connection:
        return f"{ref.analysis}@{version_admin.accept(connection, ref.analysis, ref.version)}"


def adopt(engine: Engine, name: str) -> None:
    with transaction(engine) as connection:
        lock(connection, f"analysis {check_name(name)}")
        catalog.existing(connection, name)
        version_admin.adopt(connection, name)
        _halt(connection, name)


def _halt(connection: Connection, name: str) -> None:
    """Let no run that was arranged before undo what the user has just done."""
    if cancelled := jobs.cancel_all(connection, name):
        progress.note(f"Cancelled its unfinished jobs: {', '.join(map(str, cancelled))}.")
    if schedules.pause(connection, name):
        progress.note(f"Paused the schedule. `kmeans-pg schedule {name} --resume` restarts it.")


def prune(engine: Engine, name: str, keep: int) -> list[int]:
    with changing(engine, name) as connection:
        numbers = prune_within(connection, name, check_keep(keep))
    with changing(engine, name) as connection:
        version_admin.compact(connection, name)
    return numbers


def prune_within(connection: Connection, name: str, keep: int) -> list[int]:
    """Delete all but the newest `keep` versions, the pinned ones and the current one.

    Those never accepted push out no others, or a week of bad loads would delete the good history.
    """
    versions = catalog.headers(connection, name)
    doubtful = catalog.never_accepted(connection, name)
    accepted = [version.number for version in versions if version.number not in doubtful][-keep:]
    numbers = [
        version.number
        for version in versions[:-keep]
        if not (version.pinned or version.is_current or version.number in accepted)
    ]
    if numbers:
        version_admin.delete_versions(connection, name, numbers)
    return numbers


def check_keep(keep: int) -> int:
    if type(keep) is not int or not 1 <= keep <= 1_000_000:
        raise OptionError(f"--keep takes a whole number from 1 to 1,000,000, not {keep!r}.")
    return keep


def check_not_a_version(name: str) -> str:
    """The name of an analysis to drop, which must not be that of one version."""
    if (ref := Ref.parse(name)).version is not None:
        raise OptionError(
            f"drop deletes a whole analysis, and {ref} is one version.",
            f"`kmeans-pg prune {ref.analysis} --keep N` deletes all but the newest N.",
        )
    return name


def drop(engine: Engine, name: str) -> int:
    with changing(engine, check_not_a_version(name)) as connection:
        versions = catalog.headers(connection, name)
        if pinned := [version.ref for version in versions if version.pinned]:
            raise DataError(
                f"{name} was not dropped, because {', '.join(pinned)} is pinned.",
                f"`kmeans-pg pin {pinned[0]} --remove` releases it.",
            )
        styles.remove(connection, name)
        copies = layer_copies.of(connection, name)
        version_admin.delete_analysis(connection, name)
        layer_copies.remove(connection, copies)
        return len(versions)


def grant(engine: Engine, name: str, role: str, may_run: bool) -> None:
    with changing(engine, name) as connection:
        version_admin.grant(connection, name, role, may_run)


def revoke(engine: Engine, name: str, role: str) -> None:
    with changing(engine, name) as connection:
        if not version_admin.revoke(connection, name, role):
            raise NotFoundError(
                f'{name} is not shared with "{role}".', "kmeans.grants lists who has it."
            )
