"""The files that weights were trained on, as a data loader needs them to repeat the run."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from eventlog.audit.readable import Readable
from eventlog.host.feedback import Progress
from eventlog.log.core import LogCore
from eventlog.state.artifacts import newest_artifact, versions
from eventlog.state.ledger import Artifact, Ledger, Place
from eventlog.state.weights import Use, find_weights, shards_of, uses_in
from eventlog.text import count_of
from eventlog.training.locations import locate_shard


class TrainedFile(Struct, frozen=True, gc=False):
    dataset: str
    shard: int
    path: str | None
    """Where the content that was trained on is now: on this machine, or else at a URI."""
    sha256: str | None
    run: str
    partial: bool
    changed: bool
    """Whether the log says that this content has since been replaced or deleted."""


class ShardList(Struct, Readable, frozen=True):
    """`files` is in claim order, and has a shard once for each time that it was trained on."""

    checkpoint: str
    shards: dict[str, list[int]]
    files: list[TrainedFile]

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.to_builtins(self)
        return document

    def lines(self) -> Iterator[str]:
        return (file.path or f"{file.dataset}/{file.shard}" for file in self.files)

    def cautions(self) -> Iterator[str]:
        if count := sum(file.path is None for file in self.files):
            yield f"No location is recorded for {count_of(count, 'shard')} (shown as DATASET/N)."
        if count := sum(file.changed for file in self.files):
            yield f"{count_of(count, 'shard')} changed or deleted since training: see --json."
        if count := sum(file.partial for file in self.files):
            yield f"{count_of(count, 'shard')} only partly in these weights: see --json."


def list_shards(log: LogCore, checkpoint: str, own: bool) -> ShardList:
    def look(ledger: Ledger) -> ShardList:
        weights = find_weights(ledger, checkpoint)
        uses, files = uses_in(ledger, weights, own=own), []
        with Progress("Listing shards", len(uses)) as progress:
            for use in uses:
                files.append(_file(log, ledger, use))
                progress.advance()
        return ShardList(str(weights), {d: list(s) for d, s in shards_of(uses).items()}, files)

    return log.read(look)


def _file(log: LogCore, ledger: Ledger, use: Use) -> TrainedFile:
    trained = newest_artifact(ledger, use.dataset, use.shard, use.claimed)
    at, changed = None, False
    if trained is not None:
        at, changed = _whereabouts(trained, versions(ledger, Place(use.dataset, use.shard, None)))
    path, _ = locate_shard(log, ledger, ledger.datasets[use.dataset], use.shard, at)
    digest = trained.sha256 if trained else None
    return TrainedFile(use.dataset, use.shard, path, digest, use.run, use.partial, changed)


def _whereabouts(trained: Artifact, known: list[Artifact]) -> tuple[int, bool]:
    """The event that last placed this content, and whether that place has since lost it."""
    same = [file for file in known if trained.sha256 and file.sha256 == trained.sha256]
    last = same[-1] if same else trained
    is_overwritten = any(
        file.seq > last.seq and (file.path or file.uri) == (last.path or last.uri) and file.sha256
        for file in (known if trained.sha256 else ())
    )
    return last.seq, is_overwritten or last.deleted is not None
