"""Where each shard of a dataset stands in the current pass."""

from eventlog.shardset import ShardSet, span
from eventlog.state.datasets import lowest_count
from eventlog.state.ledger import Dataset, Ledger

MEANINGS = {
    "held-out": "held out",
    "consumed": "consumed",
    "claimed": "claimed",
    "planned": "planned",
    "passed": "passed (handed out, with no proof of training)",
    "not-ready": "not ready",
    "free": "free",
}


def known_shards(ledger: Ledger, dataset: Dataset) -> ShardSet:
    """All shards or, with no declared count, those up to the highest in use."""
    return span(0, max(dataset.count or 0, lowest_count(ledger, dataset)))


def ever_passed(ledger: Ledger, dataset: Dataset) -> ShardSet:
    """The shards that the cursor handed out in any pass, with no proof of training in it."""
    passes = (ledger.pass_of(dataset, n + 1) for n in range(dataset.now.number))
    return ShardSet.union(ShardSet(), *(each.passed for each in passes))


def standing(ledger: Ledger, dataset: Dataset, shards: ShardSet) -> dict[str, ShardSet]:
    """`shards` split by the first of `MEANINGS` that fits each. Empty states are left out."""
    claims = ledger.claims_on(dataset.name)
    held = [claim.shards[dataset.name] for claim in claims if not claim.is_plan]
    candidates = (
        dataset.held_out,
        dataset.now.spent,
        ShardSet.union(ShardSet(), *held) & dataset.claimed,
        dataset.claimed,
        dataset.now.passed,
        shards - dataset.only_ready(shards),
        shards,
    )
    states = {}
    for state, members in zip(MEANINGS, candidates, strict=True):
        if found := shards & members:
            states[state] = found
            shards = shards - found
    return states
