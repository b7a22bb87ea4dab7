"""The cursor: moves, wraps into a new pass, and resets."""

from msgspec import structs

from eventlog.chain.lines import Record
from eventlog.errors import Refused
from eventlog.events import CursorMoved, CursorReset, PassReopened
from eventlog.shardset import ShardSet, span
from eventlog.state.checks import (
    claims_over,
    consumed_by,
    declare_command,
    held_by,
    require_dataset,
    require_reason,
)
from eventlog.state.fold import effect, rule
from eventlog.state.ledger import Dataset, Ledger, Pass, PastReset, pass_key
from eventlog.text import count_of, quoted

_RESETS_KEPT = 20


def resting_place(dataset: Dataset) -> int:
    """The lowest shard that is still to be trained in this pass, or else the count."""
    waiting = dataset.remaining() - (dataset.unready - dataset.claimed)
    return waiting.min() if waiting else dataset.count or 0


def may_wrap(dataset: Dataset) -> bool:
    """Whether a move to 0 ends the pass: nothing is claimed, and none but the last is free."""
    if dataset.count is None or dataset.claimed:
        return False
    free = dataset.free()
    return not free or free.min() == (dataset.all_shards() - dataset.held_out).max()


def crossed(dataset: Dataset, event: CursorMoved) -> ShardSet:
    """The shards that a move hands out."""
    if event.auto:
        return ShardSet()
    if event.wrap:
        return ShardSet() if dataset.count is None else dataset.free()
    return span(dataset.cursor, event.to) - dataset.now.spent - dataset.claimed - dataset.held_out


def reset_range(ledger: Ledger, dataset: Dataset, event: CursorReset) -> tuple[Pass, int]:
    """The pass that a reset acts on, and where the cursor stood in it."""
    if event.reopen and dataset.now.number > 1:
        return ledger.pass_of(dataset, dataset.now.number - 1), dataset.count or 0
    return dataset.now, dataset.cursor


@rule(CursorMoved)
def _may_move(ledger: Ledger, event: CursorMoved) -> CursorMoved | None:
    dataset = require_dataset(ledger, event.dataset)
    if event.auto:
        raise Refused("`auto` is set by evlog alone", "Leave it out.")
    if dataset.count is not None and event.to > dataset.count:
        raise Refused(
            f"the cursor cannot move to {event.to}: "
            f"{dataset.name} has {count_of(dataset.count, 'shard')}",
            f"If it has grown: {declare_command(dataset.name)}",
        )
    if event.to >= dataset.cursor and not event.wrap:
        return None
    if event.to == 0 and may_wrap(dataset):
        return structs.replace(event, wrap=True)
    if event.to and event.to >= dataset.cursor:
        raise Refused("`wrap` is set by evlog, on a move to 0 that ends a pass", "Leave it out.")
    hint = (
        "If those shards never trained, record a cursor.reset: "
        f"evlog reset {quoted(dataset.name)} --to {event.to} --reason TEXT"
    )
    if event.to == 0 and dataset.count is None:
        hint += f"\nIf the pass is over, declare the count first: {declare_command(dataset.name)}"
    raise Refused(
        f"the cursor of {dataset.name} cannot move back from {dataset.cursor} to {event.to} "
        "with no reason given" + (", since the pass is not over" if event.to == 0 else ""),
        hint,
    )


@effect(CursorMoved)
def _move(ledger: Ledger, event: CursorMoved, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    ending = dataset.now
    if event.auto or event.wrap or ending.spent or dataset.claimed or dataset.held_out:
        ending.passed |= crossed(dataset, event)
    elif event.to == dataset.cursor + 1:  # the same, with no set made
        ending.passed.add(dataset.cursor)
    elif event.to > dataset.cursor:
        ending.passed.add_range(dataset.cursor, event.to)
    if event.wrap:
        ledger.past_passes[pass_key(dataset, ending.number)] = ending
        dataset.now = Pass(ending.number + 1, record.seq)
    dataset.cursor = event.to
    dataset.cursor_changed = record.seq


@rule(CursorReset)
def _may_reset(ledger: Ledger, event: CursorReset) -> CursorReset:
    dataset = require_dataset(ledger, event.dataset)
    require_reason(event.reason, "a reset")
    just_wrapped = dataset.now.number > 1 and dataset.cursor == 0 and dataset.is_pass_untouched()
    event = structs.replace(event, reopen=just_wrapped)
    in_pass, cursor = reset_range(ledger, dataset, event)
    if event.to > cursor:
        raise Refused(
            f"a reset goes back, and the cursor of {dataset.name} is at {cursor}",
            f"To move on: evlog append cursor.moved dataset={quoted(dataset.name)} to={event.to}",
        )
    shards = span(event.to, cursor)
    if in_pass.spent.intersect(shards):
        raise Refused(
            f"{consumed_by(dataset, in_pass.by_run, shards)}, and a reset cannot free that",
            "If the weights were thrown away: evlog rollback CHECKPOINT --reason TEXT\n"
            "If the record is wrong, append shards.released with a reason.",
        )
    for claim in claims_over(ledger, dataset, shards):
        raise Refused(
            f"{held_by(claim, dataset, shards)}, and a reset cannot free that",
            f"If its job is over: evlog fail {claim.id} --reason TEXT",
        )
    return event


@effect(CursorReset)
def _reset(ledger: Ledger, event: CursorReset, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    dataset.now, cursor = reset_range(ledger, dataset, event)
    dataset.now.passed -= span(event.to, cursor)
    dataset.reset_count += 1
    dataset.resets.append(PastReset(record.seq, cursor, event.to, event.reason))
    del dataset.resets[:-_RESETS_KEPT]
    dataset.cursor = event.to
    dataset.cursor_changed = record.seq


@effect(PassReopened)
def _reopen(ledger: Ledger, event: PassReopened, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    dataset.now = ledger.pass_of(dataset, max(dataset.now.number - 1, 1))
