"""Bookkeeping for open claims and plans, which several effects share."""

from eventlog.shardset import ShardSet
from eventlog.state.checks import reserved
from eventlog.state.ledger import Claim, ClosedClaim, Dataset, Ledger, add_shards, remove_shards


def give(claim: Claim, dataset: Dataset, shards: ShardSet, reused: ShardSet) -> None:
    """Put shards in a claim. Those that are not `reused` are then closed to others."""
    reused = reused - reserved(claim, dataset)
    remove_shards(claim.reused, dataset.name, shards - reused)
    add_shards(claim.shards, dataset.name, shards)
    add_shards(claim.total, dataset.name, shards)
    add_shards(claim.reused, dataset.name, reused)
    dataset.claimed |= shards - reused


def take(claim: Claim, dataset: Dataset, shards: ShardSet) -> tuple[ShardSet, ShardSet]:
    """Take shards out of a claim. Returns those that it held, and which of them were reuse."""
    dataset.claimed -= reserved(claim, dataset) & shards
    reused = remove_shards(claim.reused, dataset.name, shards)
    return remove_shards(claim.shards, dataset.name, shards), reused


def lent_from(ledger: Ledger, plan: Claim) -> list[Claim]:
    """The open claims that took their shards from a plan."""
    return [claim for claim in ledger.claims.values() if claim.plan == plan.id]


def close(ledger: Ledger, claim: Claim, outcome: str) -> None:
    """End a claim, freeing whatever it still holds."""
    for name, shards in list(claim.shards.items()):
        take(claim, ledger.dataset(name), shards)
    del ledger.claims[claim.id]
    ledger.closed_claims[claim.id] = ClosedClaim(claim.run, outcome, ledger.size, claim.total)
    run = ledger.run(claim.run)
    if run.plan == claim.id:
        run.plan = None


def close_if_empty(ledger: Ledger, claim: Claim, outcome: str) -> None:
    """End a claim that has nothing left, and then its plan likewise."""
    if claim.shards or claim.id not in ledger.claims:
        return
    if claim.is_plan and lent_from(ledger, claim):
        return
    close(ledger, claim, outcome)
    if plan := ledger.claims.get(claim.plan or ""):
        close_if_empty(ledger, plan, outcome)
