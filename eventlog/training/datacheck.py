"""Checks the files that the log describes against this machine's disk."""

import os

from msgspec import Struct, structs

from eventlog.host.hashing import hash_files
from eventlog.log.core import LogCore
from eventlog.state.artifacts import current_files
from eventlog.state.ledger import Artifact, Ledger, Place
from eventlog.training.locations import is_overwritten, local_path


class DataProblem(Struct, frozen=True):
    dataset: str
    shard: int | None
    split: str | None
    path: str
    problem: str
    """`missing` or `changed`."""


class DataCheck(Struct, frozen=True):
    """`elsewhere` counts files that are only at a URI, and `no_digest` those only seen to exist."""

    checked: int
    no_digest: int
    elsewhere: int
    problems: list[DataProblem]


def check_data(log: LogCore) -> DataCheck:
    problems, to_hash = [], []
    no_digest = elsewhere = 0
    for place, artifact in log.read(_all_files):
        path = artifact.path and local_path(log, artifact.path)
        may_be_away = artifact.uri is not None or artifact.imported
        if path is None or "://" in path or (may_be_away and not os.path.exists(path)):
            elsewhere += 1
        elif not os.path.exists(path):
            problems.append(_problem(place, artifact, "missing"))
        elif artifact.sha256 is None:
            no_digest += 1
        elif not os.path.isfile(path):
            problems.append(_problem(place, artifact, "changed"))
        else:
            to_hash.append((path, place, artifact))
    hashes = hash_files([path for path, _, _ in to_hash])
    for (_, place, artifact), hashed in zip(to_hash, hashes, strict=True):
        if hashed.sha256 != artifact.sha256:
            problems.append(_problem(place, artifact, "changed"))
    problems.sort(key=lambda each: (each.dataset, each.split or "", each.shard or 0))
    return DataCheck(len(to_hash), no_digest, elsewhere, problems)


def _all_files(ledger: Ledger) -> list[tuple[Place, Artifact]]:
    return [
        (
            place,
            structs.replace(artifact, path=None)
            if artifact.uri and is_overwritten(ledger, place, artifact)
            else artifact,
        )
        for place in map(Place.from_key, ledger.artifacts)
        for artifact in current_files(ledger, place)
        if artifact.path or artifact.uri
    ]


def _problem(place: Place, artifact: Artifact, problem: str) -> DataProblem:
    return DataProblem(place.dataset, place.shard, place.split, artifact.path or "", problem)
