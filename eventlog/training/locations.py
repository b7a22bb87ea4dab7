"""Between the paths that events record and the paths that work on this machine."""

import os

from eventlog.log.core import LogCore
from eventlog.state.artifacts import newest_artifact, versions
from eventlog.state.datasets import uri_of
from eventlog.state.ledger import Artifact, Dataset, Ledger, Place


def recorded_path(log: LogCore, path: str) -> str:
    """From the workspace's root where possible, so that the workspace can move."""
    return log.workspace.relative(path) if log.workspace else os.path.abspath(path)


def local_path(log: LogCore, recorded: str) -> str:
    if "://" in recorded or log.workspace is None:
        return recorded
    return os.path.join(log.workspace.root, recorded)


def locate_shard(
    log: LogCore, ledger: Ledger, dataset: Dataset, shard: int, at: int | None = None
) -> tuple[str | None, str | None]:
    """Where to read a shard, and its SHA-256: now or, with `at`, as of that event.

    A file on this machine comes first, then its URI, then the dataset's template.
    """
    artifact = newest_artifact(ledger, dataset.name, shard, at)
    if artifact is None:
        return uri_of(dataset, shard), None
    path = artifact.path and local_path(log, artifact.path)
    elsewhere = artifact.uri or (None if path and "://" in path else uri_of(dataset, shard))
    if not path or is_overwritten(ledger, Place(dataset.name, shard, None), artifact):
        return elsewhere, artifact.sha256
    return (elsewhere if elsewhere and not _is_here(path, artifact) else path), artifact.sha256


def is_overwritten(ledger: Ledger, place: Place, artifact: Artifact) -> bool:
    """Whether its path has since been given to other content, as a scratch file's is."""
    owner = ledger.places_by_path.get(artifact.path or "")
    if owner is None or owner == place:
        return False
    there = [each for each in versions(ledger, owner) if each.path == artifact.path]
    return there[-1].sha256 != artifact.sha256


def _is_here(path: str, artifact: Artifact) -> bool:
    return os.path.exists(path) and artifact.bytes in (None, os.path.getsize(path))
