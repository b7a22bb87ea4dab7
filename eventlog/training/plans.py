"""A run's one plan: what it holds, and putting shards into it."""

import os

from eventlog.events import ShardsPlanned
from eventlog.shardset import ShardSet
from eventlog.state.claims import lent_from
from eventlog.state.ledger import ByDataset, Claim, Ledger, Run, add_shards
from eventlog.state.transaction import Transaction


def new_claim_id(ledger: Ledger) -> str:
    """The random part keeps a restored log from giving an old id to another shard."""
    return f"c{ledger.size}-{os.urandom(2).hex()}"


def plan_of(ledger: Ledger, run: Run) -> Claim | None:
    return ledger.claims.get(run.plan or "")


def unfinished(ledger: Ledger, plan: Claim) -> ByDataset:
    """What is left of a plan, with the shards that its claims have taken."""
    shards: ByDataset = {}
    for claim in (plan, *lent_from(ledger, plan)):
        for dataset, held in claim.shards.items():
            add_shards(shards, dataset, held)
    return shards


def put_in_plan(
    transaction: Transaction,
    run: Run,
    dataset: str,
    shards: ShardSet,
    reuse: str | None = None,
    *,
    kept: bool = False,
) -> None:
    if shards:
        claim = run.plan or new_claim_id(transaction.ledger)
        transaction.record(ShardsPlanned(dataset, list(shards), run.name, claim, reuse, kept))
