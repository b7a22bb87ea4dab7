"""The files behind shards, and their versions."""

import re

from msgspec import structs

from eventlog.chain.lines import Record
from eventlog.errors import BadInput
from eventlog.events import ArtifactDeleted, ArtifactStored
from eventlog.shardset import ShardSet
from eventlog.state.checks import require_dataset, require_reason, require_shards
from eventlog.state.datasets import take_off_ready_list
from eventlog.state.fold import effect, rule
from eventlog.state.ledger import Artifact, Ledger, Place, add_shards, nfc

_SHA256 = re.compile("[0-9a-f]{64}")


def versions(ledger: Ledger, place: Place) -> list[Artifact]:
    return ledger.artifacts.get(place.key) or []


def digest_key(dataset: str, sha256: str) -> str:
    return f"{dataset}\0{sha256}"


def current_files(ledger: Ledger, place: Place) -> list[Artifact]:
    """The newest version of each file that still exists. A shard has one file a stage."""
    newest: dict[object, Artifact] = {}
    for artifact in versions(ledger, place):
        is_shard = place.shard is not None
        newest[artifact.stage if is_shard else artifact.path or artifact.uri] = artifact
    by_location = {
        a.path or a.uri or a.seq: a for a in sorted(newest.values(), key=lambda a: a.seq)
    }
    return [artifact for artifact in by_location.values() if artifact.deleted is None]


def newest_artifact(
    ledger: Ledger, dataset: str, shard: int, at: int | None = None
) -> Artifact | None:
    """The file that stands for a shard now or, with `at`, that did at that event."""
    at = ledger.size if at is None else at
    for artifact in reversed(versions(ledger, Place(dataset, shard, None))):
        if artifact.seq <= at and (artifact.deleted is None or artifact.deleted > at):
            return artifact
    return None


def place_of(ledger: Ledger, event: ArtifactStored | ArtifactDeleted) -> Place | None:
    """Where an event's file belongs: as it says, or else as its path was last stored."""
    if event.shard is None and event.split is None and event.path is not None:
        known = ledger.places_by_path.get(event.path)
        if known is not None and event.dataset in (None, known.dataset):
            return known
    if event.dataset is None:
        return None
    split = None if event.split == "train" and event.shard is not None else event.split
    return Place(nfc(event.dataset), event.shard, split)


def unreadies(ledger: Ledger, event: ArtifactDeleted) -> Place | None:
    """The shard that this deletion would take off the ready list, if any."""
    place = place_of(ledger, event)
    if place is None or place.shard is None or place.split is not None:
        return None
    newest = newest_artifact(ledger, place.dataset, place.shard)
    return place if newest is None or _is_named(newest, event) else None


def _is_named(artifact: Artifact, event: ArtifactDeleted) -> bool:
    locations = {artifact.path, artifact.uri} - {None}
    if event.path is not None and locations:
        return event.path in locations
    return event.stage is None or artifact.stage in (None, event.stage)


def _check_place(ledger: Ledger, event: ArtifactStored | ArtifactDeleted) -> None:
    if event.dataset is not None:
        dataset = require_dataset(ledger, event.dataset)
        if event.shard is not None and event.split in (None, "train"):
            require_shards(dataset, [event.shard])
    elif not event.path or event.shard is not None or event.split is not None:
        raise BadInput(
            f"this {event.TYPE} event does not say which file it means",
            "Give a path, or a dataset with its shard or split.",
        )


@rule(ArtifactStored)
def _may_store(ledger: Ledger, event: ArtifactStored) -> ArtifactStored | None:
    _check_place(ledger, event)
    if event.sha256 is None or _SHA256.fullmatch(event.sha256):
        return None
    if not _SHA256.fullmatch(event.sha256.lower()):
        raise BadInput("`sha256` is not 64 hex digits", "`evlog add` hashes files for you.")
    return structs.replace(event, sha256=event.sha256.lower())


@effect(ArtifactStored)
def _store(ledger: Ledger, event: ArtifactStored, record: Record) -> None:
    place = place_of(ledger, event)
    if place is None:
        return
    dataset, key = ledger.dataset(place.dataset), place.key
    known = ledger.artifacts.get(key) or []
    facts = (event.path, event.uri, event.stage, event.sha256, event.bytes)
    known.append(Artifact(record.seq, *facts, record.imported is not None))
    ledger.artifacts[key] = known
    if event.path is not None:
        ledger.places_by_path[event.path] = place
    if event.uri is not None:
        ledger.places_by_path[event.uri] = place
    if event.sha256 is not None:
        ledger.places_by_digest[digest_key(dataset.name, event.sha256)] = place
    if place.shard is not None and not place.split and (event.path or event.uri or event.sha256):
        add_shards(dataset.stored, event.stage or "", [place.shard])


@rule(ArtifactDeleted)
def _may_delete(ledger: Ledger, event: ArtifactDeleted) -> None:
    _check_place(ledger, event)
    require_reason(event.reason, "a deletion")


@effect(ArtifactDeleted)
def _delete(ledger: Ledger, event: ArtifactDeleted, record: Record) -> None:
    place = place_of(ledger, event)
    if place is None:
        return
    if unreadies(ledger, event) and place.shard is not None:
        take_off_ready_list(ledger.dataset(place.dataset), ShardSet([place.shard]), record.seq)
    if known := versions(ledger, place):
        for artifact in known:
            if artifact.deleted is None and _is_named(artifact, event):
                artifact.deleted = record.seq
        ledger.artifacts[place.key] = known
