"""Consuming shards, taking that back, and the registry that lists it."""

from eventlog.chain.lines import Record
from eventlog.errors import Refused
from eventlog.events import RegistryDescribed, ShardsConsumed, ShardsReleased, ShardsReturned
from eventlog.events.base import named
from eventlog.shardset import ShardSet
from eventlog.state import claims, lineage
from eventlog.state.checks import (
    check_run_name,
    claims_over,
    consumed_by,
    held_by,
    refuse_holdouts,
    require_dataset,
    require_reason,
    require_shards,
)
from eventlog.state.fold import effect, rule
from eventlog.state.ledger import (
    Dataset,
    Layout,
    Ledger,
    Step,
    add_shards,
    nfc,
    pass_key,
    remove_shards,
)


@rule(ShardsConsumed)
def _may_consume(ledger: Ledger, event: ShardsConsumed) -> None:
    dataset = require_dataset(ledger, event.dataset)
    shards = require_shards(dataset, event.shards)
    check_run_name(ledger, event.run)
    refuse_holdouts(dataset, shards)
    if event.claim is not None:
        own = ledger.claims.get(event.claim)
        if not own or own.run != event.run or shards - own.shards.get(dataset.name, ShardSet()):
            raise Refused(
                f"{event.run} has no open claim {event.claim} on {named(dataset.name, shards)}",
                "Finish a claim with `evlog done CLAIM`; `evlog status` lists the open ones.",
            )
    for claim in claims_over(ledger, dataset, shards):
        if claim.run != event.run:
            raise Refused(
                held_by(claim, dataset, shards),
                f"Train on other shards. If that job is over: evlog fail {claim.id} --reason TEXT",
            )
    if event.reuse is not None:
        require_reason(event.reuse, "reuse")
    elif dataset.now.spent.intersect(shards):
        free = dataset.free()
        raise Refused(
            f"{consumed_by(dataset, dataset.now.by_run, shards)} already, in this pass",
            (f"The lowest free shard is {free.min()}. " if free else "")
            + "To use a shard again on purpose, add reuse=REASON.",
        )


@effect(ShardsConsumed)
def _consume(ledger: Ledger, event: ShardsConsumed, record: Record) -> None:
    dataset, shards = ledger.dataset(event.dataset), ShardSet(event.shards)
    run = ledger.run(event.run, imported=record.imported is not None)
    handed_out = record.seq
    if ledger.claims:
        own = ledger.claims.get(event.claim or "")
        for claim in [own] if own else ledger.claims_on(dataset.name):
            if claim.run == run.name and claims.take(claim, dataset, shards)[0]:
                handed_out = claim.seq
                claims.close_if_empty(ledger, claim, "done")
    if event.claim is not None and event.reuse is not None:
        in_pass = None
        add_shards(dataset.reused, run.name, shards)
    else:
        now = dataset.now
        in_pass = now.number
        add_shards(now.by_run, run.name, shards)
        now.spent |= shards
        if now.passed.intersect(shards):
            now.passed -= shards
    add_shards(dataset.consumed, run.name, shards)
    dataset.forget_failures(shards)
    step = Step(
        run.tip,
        "consumed",
        record.seq,
        handed_out,
        dataset.name,
        event.shards,
        in_pass,
        event.reuse,
    )
    lineage.extend(ledger, run, step)
    ledger.registry_changed = record.seq


@rule(ShardsReleased)
def _may_release(ledger: Ledger, event: ShardsReleased) -> None:
    dataset = require_dataset(ledger, event.dataset)
    shards = ShardSet(event.shards) or require_shards(dataset, event.shards)
    require_reason(event.reason, "a release")
    if event.holdout:
        if dataset.held_out.intersect(shards):
            return
    elif untouched := (dataset.held_out & shards) - dataset.ever_consumed():
        raise Refused(
            f"{named(dataset.name, untouched)} is held out",
            "To free a holdout for training, add holdout=true.",
        )
    if event.run is None:
        _refuse_two_holders(dataset, shards - dataset.claimed)
    held = [(c.run, c.shards[dataset.name]) for c in ledger.claims_on(dataset.name)]
    held += dataset.consumed.items()
    if any(event.run in (None, run) and used.intersect(shards) for run, used in held):
        return
    if event.run is not None or not dataset.now.passed.intersect(shards):
        raise Refused(
            f"{named(dataset.name, shards)} is not claimed or consumed"
            + (f" by {event.run}" if event.run else "")
            + ", so there is nothing to release",
            "`evlog why DATASET SHARD` shows what holds a shard.",
        )


def _refuse_two_holders(dataset: Dataset, shards: ShardSet) -> None:
    seen = ShardSet()
    for used in dataset.now.by_run.values():
        if twice := seen & used & shards:
            raise Refused(
                f"{named(dataset.name, twice)} was consumed by more than one run in this pass",
                "Say whose use was wrong, with run=NAME.",
            )
        seen |= used


@effect(ShardsReleased)
def _release(ledger: Ledger, event: ShardsReleased, record: Record) -> None:
    dataset, shards = ledger.dataset(event.dataset), ShardSet(event.shards)
    only = None if event.run is None else nfc(event.run)
    if event.holdout:
        lifted = dataset.held_out & shards
        dataset.held_out -= lifted
        dataset.unlisted -= lifted
        shards -= lifted
    # Each shard loses its newest use only: a claim, else this pass's, else an earlier one.
    released: dict[str, ShardSet] = {}
    unclaimed = ShardSet()
    for claim in ledger.claims_on(dataset.name):
        if only in (None, claim.run):
            taken = claims.take(claim, dataset, shards)[0]
            unclaimed |= taken
            in_weights = ledger.run(claim.run).partial.get(dataset.name, ShardSet())
            add_shards(released, claim.run, taken & in_weights)
            claims.close_if_empty(ledger, claim, "released")
    shards -= unclaimed
    if only is None:
        passed = dataset.now.passed & shards
        dataset.now.passed -= passed
        shards -= passed
    for number in (*range(dataset.now.number, 0, -1), None):
        shards = shards.difference(ShardSet(), *released.values())
        holders = [
            run
            for run, used in dataset.consumed.items()
            if only in (None, run) and used.intersect(shards)
        ]
        if not holders:
            break
        for run in holders:
            add_shards(released, run, _unconsume(ledger, dataset, run, shards, number))
    for name, lost in released.items():
        holder = ledger.run(name)
        step = Step(holder.tip, "released", record.seq, 0, dataset.name, list(lost), None, None)
        lineage.extend(ledger, holder, step)
    ledger.registry_changed = record.seq


@effect(ShardsReturned)
def _return(ledger: Ledger, event: ShardsReturned, record: Record) -> None:
    dataset = ledger.dataset(event.dataset)
    if event.in_pass is None or 1 <= event.in_pass <= dataset.now.number:
        _unconsume(ledger, dataset, nfc(event.run), ShardSet(event.shards), event.in_pass)
    ledger.registry_changed = record.seq


def _unconsume(
    ledger: Ledger, dataset: Dataset, run: str, shards: ShardSet, number: int | None
) -> ShardSet:
    """Strike a run's use of shards in one pass or, with None, its reuse. Returns those struck."""
    if number is None:
        struck = remove_shards(dataset.reused, run, shards)
    else:
        in_pass = ledger.pass_of(dataset, number)
        struck = remove_shards(in_pass.by_run, run, shards)
        in_pass.spent -= struck.difference(ShardSet(), *in_pass.by_run.values())
        if struck and in_pass is not dataset.now:
            ledger.past_passes[pass_key(dataset, number)] = in_pass
    unused = struck - dataset.reused.get(run, ShardSet())
    for other in range(dataset.now.number, 0, -1):
        if not unused:
            break
        unused -= ledger.pass_of(dataset, other).by_run.get(run, ShardSet())
    remove_shards(dataset.consumed, run, unused)
    return struck


@effect(RegistryDescribed)
def _describe(ledger: Ledger, event: RegistryDescribed, record: Record) -> None:
    if event.continues and ledger.registries:
        seq = ledger.registries.max()
        layout = ledger.layouts[seq]
        ledger.layouts[seq] = Layout(
            layout.document + event.document, layout.run_first + event.run_first, layout.style
        )
    else:
        ledger.registries.add(record.seq)
        ledger.layouts[record.seq] = Layout(event.document, event.run_first, event.style)
    ledger.registry_changed = record.seq
