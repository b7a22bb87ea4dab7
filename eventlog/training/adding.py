"""Registering files as shards. A number is never guessed from a name, and never changes."""

import os
import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, structs

from eventlog.errors import BadInput
from eventlog.events import ArtifactStored, DatasetDeclared, ShardsReady
from eventlog.events.base import named
from eventlog.host.feedback import notice
from eventlog.host.hashing import files_under, hash_files
from eventlog.log.core import LogCore
from eventlog.masking import mask_known
from eventlog.shardset import ShardSet, shard_number
from eventlog.state.artifacts import current_files, digest_key
from eventlog.state.datasets import fill_template, lowest_count
from eventlog.state.ledger import Dataset, Ledger, Place, nfc
from eventlog.state.transaction import Transaction
from eventlog.text import count_of
from eventlog.training.locations import recorded_path
from eventlog.training.manifest import KnownFile, read_manifest


class AddedFile(Struct, frozen=True):
    shard: int | None
    path: str | None
    uri: str | None
    sha256: str
    change: str
    """`new`, `changed`, `moved` or `unchanged`."""


class Added(Struct, frozen=True):
    dataset: str
    shards: int | None
    """The dataset's count now."""
    files: list[AddedFile]


class Placement(Struct, frozen=True):
    """Where added files belong. `uri` is an address, a template, or a prefix ending in /."""

    shard: int | None = None
    split: str | None = None
    stage: str | None = None
    uri: str | None = None
    ready: bool = True


def add(
    log: LogCore, name: str, paths: Sequence[str], manifest: str | None, placement: Placement
) -> Added:
    if bool(paths) == (manifest is not None):
        raise BadInput("give files, or else --manifest", "For example: evlog add web data/*.tar")
    if placement.shard is not None and placement.split is not None:
        raise BadInput("a file is a shard or a split, not both", "Drop --shard or --split.")
    files = (
        _from_manifest(log, manifest) if manifest is not None else _from_disk(log, paths, placement)
    )
    _check_count(len(files), placement)
    if placement.shard is not None:
        files = [structs.replace(files[0], shard=shard_number(placement.shard))]
    files.sort(key=lambda file: _natural(file.path or file.uri or ""))
    added = log.write(lambda transaction: _add(transaction, nfc(name), files, placement))
    if skipped := len(files) - len(added.files):
        notice(f"left out {count_of(skipped, 'file')} of a split, such as val")
    for digest, count in Counter(file.sha256 for file in added.files).most_common(1):
        if count > 1 and placement.split is None:
            twins = [file.shard or 0 for file in added.files if file.sha256 == digest]
            notice(f"{named(added.dataset, twins)} have the same content")
    return added


def _check_count(count: int, placement: Placement) -> None:
    if not count:
        raise BadInput("there are no files to add", "Check the folder.")
    if count > 1 and placement.shard is not None:
        raise BadInput("--shard names one shard, so it takes one file", "Add them one by one.")
    if count > 1 and placement.uri and "{shard" not in placement.uri and placement.uri[-1] != "/":
        raise BadInput(
            "one --uri cannot be the address of several files",
            "End it with / to add each file's name, or put {shard} in it.",
        )


def _from_disk(log: LogCore, paths: Sequence[str], placement: Placement) -> list[KnownFile]:
    found = {recorded_path(log, file): file for path in paths for file in files_under(path)}
    _check_count(len(found), placement)
    hashes = hash_files(list(found.values()))
    return [KnownFile(path, h.sha256, h.bytes) for path, h in zip(found, hashes, strict=True)]


def _from_manifest(log: LogCore, manifest: str) -> list[KnownFile]:
    """Relative paths are from the current folder, unless the file is beside the manifest."""
    files: dict[str | None, KnownFile] = {}
    folder = os.path.dirname(manifest)
    for listed in read_manifest(manifest):
        path = listed.path
        if (
            path
            and folder
            and not os.path.exists(path)
            and os.path.exists(os.path.join(folder, path))
        ):
            path = os.path.join(folder, path)
        file = structs.replace(listed, path=path and recorded_path(log, path))
        if files.setdefault(file.path or file.uri, file) != file:
            raise BadInput(f"{manifest} lists {listed.path or listed.uri} twice, in different ways")
    for shard, count in Counter(file.shard for file in files.values()).most_common(2):
        if shard is not None and count > 1:
            raise BadInput(f"{manifest} gives shard {shard} to {count} files", "Give it to one.")
    return list(files.values())


def _natural(path: str) -> list[tuple[int, str]]:
    """Orders `part-2` before `part-10`."""
    parts = re.split(r"([0-9]{1,100})", path)
    return [*((int(p), "") if at % 2 else (0, p) for at, p in enumerate(parts)), (0, path)]


def _add(
    transaction: Transaction, name: str, files: list[KnownFile], placement: Placement
) -> Added:
    ledger = transaction.ledger
    dataset = ledger.datasets.get(name) or Dataset(name)
    if placement.split is None:
        files = _without_splits(ledger, name, files)
    numbers: Sequence[int | None] = [None] * len(files)
    count = dataset.count
    if placement.split is None:
        numbers = _numbers(ledger, dataset, files, placement.stage)
        needed = max(number or 0 for number in numbers) + 1
        if count is not None or needed >= lowest_count(ledger, dataset):
            count = max(needed, count or 0)
    if name not in ledger.datasets or count != dataset.count:
        transaction.add(DatasetDeclared(name, count))
    dataset = ledger.datasets[name]
    added, events, ready = [], [], ShardSet()
    for file, shard in zip(files, numbers, strict=True):
        uri = file.uri or _uri(placement.uri, file, shard)
        uri = uri and mask_known(uri)
        event = ArtifactStored(
            file.path, name, shard, placement.split, placement.stage, file.sha256, file.bytes, uri
        )
        event, change = _compare(ledger, event)
        if change == "changed" and file.shard is None and uri and uri == placement.uri:
            _refuse_other_address(ledger, event)
        added.append(AddedFile(shard, event.path, event.uri, file.sha256, change))
        events += [event] * (change != "unchanged")
        # A quarantined shard stays so until its content changes.
        if shard is not None and (change in ("new", "changed") or shard not in dataset.unready):
            ready.add(shard)
    transaction.add(*events)
    ready = ready - (dataset.ready or ShardSet()) if placement.ready else ShardSet()
    if ready or (dataset.ready is None and placement.split is None):
        transaction.add(ShardsReady(name, list(ready)))
    return Added(name, dataset.count, added)


def _without_splits(ledger: Ledger, name: str, files: list[KnownFile]) -> list[KnownFile]:
    """A glob must not turn the validation file into a training shard."""

    def is_split(file: KnownFile) -> bool:
        by_path = ledger.places_by_path.get(file.path or file.uri or "")
        by_content = ledger.places_by_digest.get(digest_key(name, file.sha256))
        return any(each and each.dataset == name and each.split for each in (by_path, by_content))

    if not (rest := [file for file in files if file.shard is not None or not is_split(file)]):
        raise BadInput(
            f"{files[0].path or files[0].uri} is recorded as a split of {name}, and not a shard",
            "Add --split NAME. To train on it after all, give it a number with --shard.",
        )
    return rest


def _refuse_other_address(ledger: Ledger, event: ArtifactStored) -> None:
    """One scratch file often serves for every shard in turn."""
    known = current_files(ledger, Place(event.dataset or "", event.shard, event.split))
    if event.shard is not None and any(each.uri not in (None, event.uri) for each in known):
        raise BadInput(
            f"{event.path} was shard {event.shard}, and now has other content and another address",
            "Say which shard it is with --shard N.",
        )


def _numbers(
    ledger: Ledger, dataset: Dataset, files: list[KnownFile], stage: str | None
) -> list[int]:
    """As given; else by path and content; by content (moved); by path (changed); or the next."""
    numbers = {at: file.shard for at, file in enumerate(files) if file.shard is not None}
    taken = set(numbers.values())

    def shard_at(place: Place | None) -> int | None:
        return place.shard if place and place.dataset == dataset.name and not place.split else None

    by_path = [shard_at(ledger.places_by_path.get(file.path or file.uri or "")) for file in files]
    by_content = [
        shard_at(ledger.places_by_digest.get(digest_key(dataset.name, file.sha256)))
        for file in files
    ]
    by_both = [
        shard
        if shard is not None and _has(ledger, Place(dataset.name, shard, None), file)
        else None
        for shard, file in zip(by_path, files, strict=True)
    ]
    for guesses in (by_both, by_content, by_path):
        for at, shard in enumerate(guesses):
            if at not in numbers and shard is not None and shard not in taken:
                numbers[at] = shard
                taken.add(shard)
    stored = [s for each, s in dataset.stored.items() if stage is None or each == stage]
    highest = max([-1, *taken, *(shards.max() for shards in stored)])
    for at in range(len(files)):
        if at not in numbers:
            numbers[at] = highest = highest + 1
    return [numbers[at] for at in range(len(files))]


def _has(ledger: Ledger, place: Place, file: KnownFile) -> bool:
    return any(artifact.sha256 == file.sha256 for artifact in current_files(ledger, place))


def _compare(ledger: Ledger, event: ArtifactStored) -> tuple[ArtifactStored, str]:
    """The event to write, keeping what is known of the same content, and what it changes."""
    place = Place(event.dataset or "", event.shard, event.split)
    current = [
        artifact
        for artifact in current_files(ledger, place)
        if event.stage in (None, artifact.stage)
        and (not event.split or artifact.path == event.path)
    ]
    same = next((artifact for artifact in current if artifact.sha256 == event.sha256), None)
    if same is None:
        return event, "changed" if any(artifact.sha256 for artifact in current) else "new"
    event = structs.replace(
        event, path=event.path or same.path, uri=event.uri or same.uri, stage=same.stage
    )
    return event, "unchanged" if (same.path, same.uri) == (event.path, event.uri) else "moved"


def _uri(given: str | None, file: KnownFile, shard: int | None) -> str | None:
    if given is not None and given.endswith("/"):
        return given + os.path.basename(file.path or "")
    return given if given is None or shard is None else fill_template(given, shard)
