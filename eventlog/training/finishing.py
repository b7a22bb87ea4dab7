"""Finishing a claim: its shards, its checkpoint and the cursor's move, in one commit."""

import shlex

from msgspec import Struct

from eventlog.errors import BadInput, LogHasMoved, Refused, StoreError
from eventlog.events import FinishRefused, ShardsConsumed
from eventlog.events.base import named
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet, format_shards
from eventlog.state.claims import lent_from
from eventlog.state.ledger import ByDataset, Claim, ClosedClaim, Ledger, add_shards
from eventlog.state.transaction import Transaction
from eventlog.state.view import Shards, frozen
from eventlog.training.checkpoints import Saved, record_checkpoint
from eventlog.training.failing import open_claim
from eventlog.training.locations import local_path


class Finished(Struct, frozen=True):
    claim: str
    run: str
    shards: dict[str, Shards]
    left: dict[str, Shards]
    """What a plan still holds."""
    checkpoint: str | None
    repeated: bool
    """Whether it had been finished before, so that nothing was written."""


def done(
    log: LogCore,
    claim_id: str,
    shards: ByDataset | None = None,
    saved: Saved | None = None,
    *,
    exit_status_only: bool = False,
) -> Finished:
    """Consume a claim's shards, or some of a plan's. It is safe to repeat."""
    if shards is not None and not any(shards.values()):
        raise BadInput("no shards are named", "Name some, or leave `shards` out to finish all.")
    saved = None if saved == Saved() else saved

    def work(transaction: Transaction) -> Finished | ClosedClaim:
        claim, closed = open_claim(transaction.ledger, claim_id)
        if claim is not None:
            return _finish(transaction, claim, shards, saved, exit_status_only)
        assert closed is not None
        if closed.outcome == "done":
            refuse_strangers(claim_id, closed.shards, shards or {})
            _refuse_taken_back(transaction.ledger, claim_id, closed, shards or closed.shards)
            return Finished(claim_id, closed.run, frozen(shards or closed.shards), {}, None, True)
        digest, step = (saved.digest, saved.step) if saved else (None, None)
        transaction.record(FinishRefused(claim_id, closed.run, digest, step))
        return closed

    try:
        result = log.write(work)
    except StoreError as error:
        command = done_command(log, claim_id, shards, saved)
        when = (
            f"{error.hint}\nThen" if isinstance(error, LogHasMoved) else "When the store is back,"
        )
        raise StoreError(
            f"{error.message}; claim {claim_id} stays open",
            f"{when} run this. It is safe to repeat:\n  {command}",
        ) from None
    if isinstance(result, Finished) and result.repeated and (digest := saved and saved.digest):
        if not log.read(lambda ledger: digest in ledger.checkpoints_by_digest):
            notice(f"claim {claim_id} was finished before, so these weights were not recorded")
    elif isinstance(result, ClosedClaim):
        raise Refused(
            f"claim {claim_id} ended at event {result.seq} ({result.outcome.replace('-', ' ')}), "
            "so this late finish was recorded and refused",
            "Another job may have its shards. Throw these weights away or, to keep them, "
            "append shards.consumed with a reuse reason.",
        )
    return result


def done_command(log: LogCore, claim_id: str, shards: ByDataset | None, saved: Saved | None) -> str:
    """The command that finishes a claim just so, from any folder."""
    words = ["evlog", "done", claim_id]
    for name, each in (shards or {}).items():
        words += ["--shards", f"{name}:{format_shards(each, None)}"]
    if saved is not None:
        path = saved.path and local_path(log, saved.path)
        for option, value in (("checkpoint", path), ("step", saved.step), ("tokens", saved.tokens)):
            words += [] if value is None else [f"--{option}", str(value)]
    return shlex.join([*words, "--log", log_location(log)])


def log_location(log: LogCore) -> str:
    """What names this log from any folder."""
    return log.workspace.root if log.workspace else log.follower.store.url


def _finish(
    transaction: Transaction,
    claim: Claim,
    asked: ByDataset | None,
    saved: Saved | None,
    exit_status_only: bool,
) -> Finished:
    ledger = transaction.ledger
    refuse_strangers(claim.id, claim.total, asked or {})
    _refuse_lent(ledger, claim, asked)
    finished: ByDataset = {}
    for name, shards in claim.shards.items():
        add_shards(finished, name, shards & asked.get(name, ShardSet()) if asked else shards)
    if not finished:
        return Finished(claim.id, claim.run, frozen(asked or {}), frozen(claim.shards), None, True)
    moved = []
    for name, shards in finished.items():
        reused = shards & claim.reused.get(name, ShardSet())
        for part, reuse in ((shards - reused, None), (reused, claim.reuse)):
            if part:
                transaction.record(
                    ShardsConsumed(name, list(part), claim.run, claim.id, reuse, exit_status_only)
                )
        moved += [name] * (shards != reused)
    recorded = saved and record_checkpoint(
        transaction, ledger.runs[claim.run], saved, was_lent=claim.whole_plan
    )
    for name in moved:
        transaction.settle_cursor(ledger.datasets[name])
    checkpoint = recorded.checkpoint if recorded else None
    return Finished(claim.id, claim.run, frozen(finished), frozen(claim.shards), checkpoint, False)


def refuse_strangers(claim_id: str, total: ByDataset, asked: ByDataset) -> None:
    for name, shards in asked.items():
        if strangers := shards - total.get(name, ShardSet()):
            held = ", ".join(named(*item) for item in total.items())
            raise Refused(f"{named(name, strangers)} is not in claim {claim_id}", f"It has {held}.")


def _refuse_taken_back(
    ledger: Ledger, claim_id: str, closed: ClosedClaim, asked: ByDataset
) -> None:
    if not any(
        shards.intersect(ledger.datasets[name].consumed.get(closed.run, ShardSet()))
        for name, shards in asked.items()
    ):
        raise Refused(
            f"claim {claim_id} was finished at event {closed.seq}, and that has been taken back",
            "Claim its shards again. `evlog why DATASET SHARD` tells what happened.",
        )


def _refuse_lent(ledger: Ledger, plan: Claim, asked: ByDataset | None) -> None:
    for claim in lent_from(ledger, plan) if plan.is_plan else ():
        for name, shards in claim.shards.items():
            if not asked or shards.intersect(asked.get(name, ShardSet())):
                raise Refused(
                    f"{named(name, shards)} was taken from this plan by claim {claim.id}",
                    f"Finish that with `evlog done {claim.id}`, or end it with `evlog fail`.",
                )
