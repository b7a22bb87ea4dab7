"""Recording weights, and checking that those on disk are the ones the log expects."""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from eventlog.errors import Refused
from eventlog.events import CheckpointFiles, CheckpointSaved, ShardsPartial
from eventlog.events.base import named
from eventlog.host.hashing import hash_weights
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state.checks import require_run
from eventlog.state.claims import lent_from
from eventlog.state.ledger import ByDataset, Checkpoint, Ledger, Run
from eventlog.state.lineage import newest_checkpoint
from eventlog.state.transaction import Transaction
from eventlog.state.view import Shards, frozen
from eventlog.state.weights import label
from eventlog.training.locations import recorded_path

_FILES_BYTES = 30_000


class Saved(Struct, frozen=True):
    """Weights as they were hashed, before the write lock is taken. With no path, an assertion."""

    step: int | None = None
    tokens: int | None = None
    position: Any = None
    path: str | None = None
    digest: str | None = None
    files: dict[str, str] = {}
    found: str | None = None
    """As in `CheckpointSaved`."""


class Recorded(Struct, frozen=True):
    checkpoint: str
    """As `RUN@#seq`."""
    run: str
    seq: int
    step: int | None
    digest: str | None
    partial: dict[str, Shards]


def examine(
    log: LogCore,
    path: str | os.PathLike[str] | None,
    step: int | None = None,
    tokens: int | None = None,
    position: Any = None,
) -> Saved:
    if path is None:
        return Saved(step, tokens, position)
    path = os.fspath(path)
    return Saved(step, tokens, position, recorded_path(log, path), *hash_weights(path))


def checkpoint(log: LogCore, run: str, saved: Saved, training: ByDataset | None = None) -> Recorded:
    """Record a checkpoint. `training` narrows which of the run's open shards it holds in part."""
    return log.write(lambda t: record_checkpoint(t, require_run(t.ledger, run), saved, training))


def record_checkpoint(
    transaction: Transaction,
    run: Run,
    saved: Saved,
    training: ByDataset | None = None,
    *,
    was_lent: bool = False,
) -> Recorded:
    """`was_lent` says that the weights come from a claim that had all of the plan it could get."""
    ledger = transaction.ledger
    transaction.record(*_newly_partial(ledger, run, saved, training, was_lent))
    newest = newest_checkpoint(ledger, run)
    if newest is None or not _is_repeat(newest, run, saved):
        seq, (first, *more) = ledger.size, _shares(saved.files)
        is_asserted = saved.digest is None or run.imported
        transaction.record(
            CheckpointSaved(
                run.name,
                saved.step,
                saved.tokens,
                saved.path,
                saved.digest,
                first,
                saved.position,
                is_asserted,
                saved.found,
            ),
            *(CheckpointFiles(run.name, seq, files) for files in more),
        )
        newest = ledger.checkpoints[seq]
    return Recorded(
        label(newest), run.name, newest.seq, newest.step, newest.digest, frozen(run.partial)
    )


def _is_repeat(newest: Checkpoint, run: Run, saved: Saved) -> bool:
    known = (newest.tip, newest.step, newest.tokens, newest.path, newest.digest)
    return known == (run.tip, saved.step, saved.tokens, saved.path, saved.digest)


def _newly_partial(
    ledger: Ledger, run: Run, saved: Saved, training: ByDataset | None, was_lent: bool
) -> list[ShardsPartial]:
    """A run is training on its claims, and on all of a plan that it streams."""
    events, unmatched = [], {name: s.copy() for name, s in (training or {}).items()}
    for claim in ledger.claims.values():
        is_idle = claim.is_plan and (
            claim.one_at_a_time or saved.step == 0 or was_lent or bool(lent_from(ledger, claim))
        )
        if claim.run != run.name or (is_idle and training is None):
            continue
        for name, shards in claim.shards.items():
            if training is not None:
                shards = shards & training.get(name, ShardSet())
                unmatched[name] = unmatched.get(name, ShardSet()) - shards
            if new := shards - run.partial.get(name, ShardSet()):
                events.append(ShardsPartial(name, list(new), run.name, claim.id))
    for name, shards in unmatched.items():
        if shards:
            raise Refused(
                f"{named(name, shards)} is not claimed by or planned for {run.name}",
                "`evlog status` lists its claims.",
            )
    return events


def _shares(files: dict[str, str]) -> Iterator[dict[str, str]]:
    share: dict[str, str] = {}
    size = 0
    for name, digest in files.items():
        size += len(os.fsencode(name)) + len(digest) + 8
        share[name] = digest
        if size > _FILES_BYTES:
            yield share
            share, size = {}, 0
    if share or not files:
        yield share
