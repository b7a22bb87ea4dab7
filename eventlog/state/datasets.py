"""Declaring datasets, and which of their shards are ready or held out."""

import re

from eventlog.chain.lines import Record
from eventlog.errors import BadInput, Refused
from eventlog.events import DatasetDeclared, ShardsHeldOut, ShardsReady, ShardsUnready
from eventlog.shardset import ShardSet
from eventlog.state.checks import (
    check_dataset_name,
    consumed_by,
    held_by,
    require_dataset,
    require_reason,
    require_shards,
)
from eventlog.state.fold import effect, rule
from eventlog.state.ledger import Dataset, Ledger

_SHARD_FIELD = r"\{shard(?::(0?\d{0,2}d?))?\}"


def fill_template(template: str, shard: int) -> str:
    """Only `{shard}` and `{shard:05}` are special in a template."""
    return re.sub(_SHARD_FIELD, lambda match: format(shard, match[1] or ""), template)


def uri_of(dataset: Dataset, shard: int) -> str | None:
    return dataset.uri and fill_template(dataset.uri, shard)


def lowest_count(ledger: Ledger, dataset: Dataset) -> int:
    """The fewest shards that a dataset can have, given those in use."""
    in_use = ShardSet.union(
        dataset.now.passed,
        dataset.held_out,
        dataset.ready or ShardSet(),
        *dataset.consumed.values(),
        *dataset.stored.values(),
        *(claim.shards[dataset.name] for claim in ledger.claims_on(dataset.name)),
    )
    return max(in_use.max() + 1 if in_use else 0, dataset.cursor)


@rule(DatasetDeclared)
def _may_declare(ledger: Ledger, event: DatasetDeclared) -> None:
    check_dataset_name(ledger, event.dataset)
    if event.uri and "{" in re.sub(_SHARD_FIELD, "", event.uri):
        raise BadInput(
            "the uri holds a placeholder that evlog cannot fill", "Use {shard} or {shard:05}."
        )
    dataset = ledger.datasets.get(event.dataset)
    if dataset is None or event.shards is None:
        return
    least = lowest_count(ledger, dataset)
    if event.shards < least:
        raise Refused(
            f"{dataset.name} cannot shrink to {event.shards}: shard {least - 1} is in use",
            f"Declare at least {least}, or append shards.unready for shards that are gone.",
        )


@effect(DatasetDeclared)
def _declare(ledger: Ledger, event: DatasetDeclared, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    if event.shards is not None:
        dataset.count = event.shards
    if event.uri is not None:
        dataset.uri = event.uri


@rule(ShardsReady)
def _may_mark_ready(ledger: Ledger, event: ShardsReady) -> None:
    require_shards(require_dataset(ledger, event.dataset), event.shards, may_be_empty=True)


@effect(ShardsReady)
def _mark_ready(ledger: Ledger, event: ShardsReady, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    if dataset.ready is None:
        dataset.ready = ShardSet()
    dataset.ready.update(event.shards)
    if dataset.unready:
        dataset.unready -= ShardSet(event.shards)
    dataset.ready_changed = record.seq


@rule(ShardsUnready)
def _may_mark_unready(ledger: Ledger, event: ShardsUnready) -> None:
    require_shards(require_dataset(ledger, event.dataset), event.shards)
    require_reason(event.reason, "a quarantine")


@effect(ShardsUnready)
def _mark_unready(ledger: Ledger, event: ShardsUnready, record: Record) -> None:
    take_off_ready_list(ledger.dataset(event.dataset), ShardSet(event.shards), record.seq)


def take_off_ready_list(dataset: Dataset, shards: ShardSet, seq: int) -> None:
    dataset.unready |= shards
    dataset.forget_failures(shards)
    if dataset.ready is not None:
        dataset.ready -= shards
        dataset.ready_changed = seq


@rule(ShardsHeldOut)
def _may_hold_out(ledger: Ledger, event: ShardsHeldOut) -> None:
    dataset = require_dataset(ledger, event.dataset)
    shards = require_shards(dataset, event.shards)
    if used := consumed_by(dataset, dataset.consumed, shards):
        raise Refused(
            f"{used}, so it cannot be held out",
            "Hold out other shards. If that record is wrong, append shards.released first.",
        )
    for claim in ledger.claims_on(dataset.name):
        if claim.shards[dataset.name].intersect(shards):
            raise Refused(
                f"{held_by(claim, dataset, shards)}, so it cannot be held out",
                f"Hold out other shards, or end the claim: evlog fail {claim.id} --reason TEXT",
            )


@effect(ShardsHeldOut)
def _hold_out(ledger: Ledger, event: ShardsHeldOut, record: Record) -> None:
    dataset, shards = ledger.dataset(event.dataset), ShardSet(event.shards)
    if event.unlisted:
        dataset.unlisted |= shards - dataset.held_out
    else:
        dataset.unlisted -= shards
    dataset.held_out |= shards
    ledger.registry_changed = record.seq
