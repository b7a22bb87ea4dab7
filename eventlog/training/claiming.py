"""Handing out shards, and taking them over from holders that have vanished."""

from datetime import datetime, timedelta

from msgspec import Struct, field

from eventlog.errors import BadInput, NoneFreeYet, NotEnoughShards, Refused
from eventlog.events import ClaimFailed, ClaimRenewed, CursorMoved, Holder, ShardsClaimed
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state import checks
from eventlog.state.claims import lent_from
from eventlog.state.ledger import Claim, Dataset, Ledger, Run
from eventlog.state.transaction import Transaction
from eventlog.text import count_of, quoted
from eventlog.training.failing import end_claim, open_claim, shards_to_keep
from eventlog.training.holders import why_gone
from eventlog.training.locations import locate_shard
from eventlog.training.plans import new_claim_id, plan_of
from eventlog.training.starting import starter


class Claimant(Struct, frozen=True):
    """Who is asking. Naming the same `worker` later takes its claim over."""

    holder: Holder
    worker: str | None = None
    lease: timedelta | None = None


class Claimed(Struct, frozen=True):
    claim: str
    run: str
    dataset: str
    shard: int
    path: str | None
    sha256: str | None
    pass_: int = field(name="pass")
    expires: datetime | None


class ShardFile(Struct, frozen=True):
    dataset: str
    shard: int
    path: str | None
    sha256: str | None


class ClaimedPlan(Struct, frozen=True):
    """One claim on all that is left of a plan. If it fails, the shards go back to the plan."""

    claim: str
    run: str
    files: list[ShardFile]


def claim(log: LogCore, run: str, name: str, who: Claimant, passes: int | None = None) -> Claimed:
    """Take one shard: from the run's plan if that has one, and else the lowest free shard."""
    if passes is not None and passes < 1:
        raise BadInput("passes are numbered from 1", "Give --passes 1 or more.")
    get_run = starter(log, run)

    def work(transaction: Transaction) -> Claimed:
        ledger = transaction.ledger
        _refuse_hand_edits(log, ledger)
        dataset, owner = checks.require_dataset(ledger, name), get_run(transaction)
        shard = _take_over(transaction, owner, dataset, who)
        if shard is None:
            shard = _next_shard(transaction, owner, dataset, passes)
        is_planned = shard in _planned(ledger, owner, dataset)
        claim_id = new_claim_id(ledger)
        _record(transaction, claim_id, owner, dataset.name, [shard], who, is_planned, whole=False)
        path, sha256 = locate_shard(log, ledger, dataset, shard)
        expires, in_pass = ledger.claims[claim_id].expires, dataset.now.number
        return Claimed(claim_id, owner.name, dataset.name, shard, path, sha256, in_pass, expires)

    return log.write(work)


def claim_plan(log: LogCore, run: str, who: Claimant) -> ClaimedPlan:
    """Take all of a run's plan, for one command that streams it."""

    def work(transaction: Transaction) -> ClaimedPlan:
        ledger = transaction.ledger
        _refuse_hand_edits(log, ledger)
        owner = checks.require_run(ledger, run)
        if (plan := plan_of(ledger, owner)) is None:
            raise NotEnoughShards(
                f"{owner.name} has no open plan",
                f"Make one: evlog plan DATASET=COUNT --run {quoted(owner.name)}",
            )
        for held in lent_from(ledger, plan):
            if why := _why_abandoned(held, owner, who, transaction.time):
                end_claim(transaction, held, _taken_over(held, why))
        claim_id, files = new_claim_id(ledger), []
        for name in list(plan.shards):
            dataset = ledger.datasets[name]
            if shards := list(_planned(ledger, owner, dataset)):
                _record(transaction, claim_id, owner, name, shards, who, True, whole=True)
            files += [ShardFile(name, s, *locate_shard(log, ledger, dataset, s)) for s in shards]
        if not files:
            raise NoneFreeYet(
                f"every shard in the plan of {owner.name} is claimed or not ready", _WAIT_HINT
            )
        return ClaimedPlan(claim_id, owner.name, files)

    return log.write(work)


def renew(log: LogCore, claim_id: str, lease: timedelta) -> None:
    """Extend a lease from now. Raises Refused if the claim has ended."""

    def work(transaction: Transaction) -> None:
        held, closed = open_claim(transaction.ledger, claim_id)
        if held is None:
            raise Refused(f"claim {claim_id} has ended ({closed and closed.outcome})")
        transaction.record(ClaimRenewed(held.id, held.run, transaction.time + lease))

    log.write(work)


_WAIT_HINT = "Try again later. `evlog status` lists the claims, and `evlog fail CLAIM` ends one."


def _refuse_hand_edits(log: LogCore, ledger: Ledger) -> None:
    if tracker := log.tracker():
        tracker.refuse_hand_edits(ledger, "no shard is handed out")


def _record(
    transaction: Transaction,
    claim_id: str,
    run: Run,
    dataset: str,
    shards: list[int],
    who: Claimant,
    is_planned: bool,
    whole: bool,
) -> None:
    plan = run.plan if is_planned else None
    expires = None if who.lease is None else transaction.time + who.lease
    transaction.record(
        ShardsClaimed(
            dataset, shards, run.name, claim_id, plan, whole, who.worker, who.holder, expires
        )
    )


def _planned(ledger: Ledger, run: Run, dataset: Dataset) -> ShardSet:
    """The shards of a run's plan that can be handed out now."""
    plan = plan_of(ledger, run)
    if plan is None or dataset.name not in plan.shards:
        return ShardSet()
    shards = dataset.only_ready(plan.shards[dataset.name]) - dataset.held_out
    return shards - (dataset.now.spent - plan.reused.get(dataset.name, ShardSet()))


def _available(ledger: Ledger, run: Run, dataset: Dataset) -> ShardSet:
    if planned := _planned(ledger, run, dataset):
        return planned
    checks.require_count(dataset)
    return dataset.free()


def _take_over(transaction: Transaction, run: Run, dataset: Dataset, who: Claimant) -> int | None:
    """End a vanished holder's claim if its shard is the one to hand out, and return that shard.

    Others are left open, since their holders may yet finish.
    """
    ledger, choices = transaction.ledger, []
    for held in ledger.claims_on(dataset.name):
        why = None if held.is_plan else _why_abandoned(held, run, who, transaction.time)
        if why is None:
            continue
        shards = dataset.only_ready(held.shards[dataset.name]) - dataset.held_out
        shards -= dataset.now.spent - held.reused.get(dataset.name, ShardSet())
        kept = shards_to_keep(ledger, held, dataset.name, is_takeover=True)
        if held.run != run.name:
            shards -= kept | held.reused.get(dataset.name, ShardSet())
        if shards:
            is_own_worker = who.worker is not None and (held.worker, held.run) == (
                who.worker,
                run.name,
            )
            rank = 0 if is_own_worker else 1 if kept.intersect(shards) else 2
            choices.append((rank, shards.min(), held.seq, why, held))
    if not choices:
        return None
    rank, shard, _, why, held = min(choices, key=lambda choice: choice[:3])
    planned = _planned(ledger, run, dataset)
    rivals = planned or (dataset.free() if rank == 2 else ShardSet())
    if rank and rivals and (rivals.min() < shard or (rank == 2 and planned)):
        return None
    end_claim(transaction, held, _taken_over(held, why))
    return shard if shard in _planned(ledger, run, dataset) or shard in dataset.free() else None


def _why_abandoned(held: Claim, run: Run, who: Claimant, now: datetime) -> str | None:
    if who.worker is not None and (held.worker, held.run) == (who.worker, run.name):
        return f"worker {who.worker} started again"
    if held.expires is not None and held.expires <= now:
        return "its lease ran out"
    return why_gone(held.holder, who.holder) if held.holder else None


def _taken_over(held: Claim, why: str) -> ClaimFailed:
    return ClaimFailed(held.id, held.run, f"{why}; the outcome is unknown", "taken-over")


def _next_shard(transaction: Transaction, run: Run, dataset: Dataset, passes: int | None) -> int:
    shards = _available(transaction.ledger, run, dataset)
    if not shards and not dataset.claimed and dataset.now.number < (passes or 0):
        transaction.record(CursorMoved(dataset.name, 0, wrap=True, auto=True))
        transaction.settle_cursor(dataset)
        shards = dataset.free()
    if shards:
        return shards.min()
    waiting = dataset.remaining() - dataset.claimed
    if dataset.claimed or waiting:
        raise NoneFreeYet(
            f"no shard of {dataset.name} is free: "
            f"{len(dataset.claimed):,} claimed or planned, {len(waiting):,} not ready",
            _WAIT_HINT if dataset.claimed else "Wait for them, or append shards.ready.",
        )
    raise NotEnoughShards(
        f"pass {dataset.now.number} over the {count_of(dataset.count or 0, 'shard')} "
        f"of {dataset.name} is complete",
        f"To start another, add --passes {dataset.now.number + 1}.",
    )
