"""Going back to a checkpoint, and giving back what was trained after it."""

from msgspec import Struct

from eventlog.errors import BadInput, Refused
from eventlog.events import ClaimFailed, PassReopened, RunRolledBack, ShardsReturned
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state.checks import require_reason
from eventlog.state.ledger import ByDataset, Dataset, Ledger, Run, add_shards, nfc
from eventlog.state.lineage import steps_back
from eventlog.state.transaction import Transaction
from eventlog.state.view import Shards, frozen
from eventlog.state.weights import Weights, checkpoints_hint, find_weights, uses_in
from eventlog.training.plans import put_in_plan


class RolledBack(Struct, frozen=True):
    run: str
    checkpoint: str
    freed: dict[str, Shards]
    kept: dict[str, Shards]
    """In the run's plan, because the checkpoint holds part of them."""
    claims: list[str]
    """Those that it ended."""


class _Given(Struct, frozen=True):
    """Shards that a rollback takes from a run, and the reason if the run was reusing them."""

    dataset: str
    shards: ShardSet
    reuse: str | None


def rollback(log: LogCore, checkpoint: str, reason: str) -> RolledBack:
    require_reason(reason, "a rollback")

    def work(transaction: Transaction) -> RolledBack:
        ledger = transaction.ledger
        weights = find_weights(ledger, checkpoint)
        if weights.checkpoint is None and nfc(checkpoint) in ledger.runs:
            raise BadInput(
                f"no checkpoint holds the newest state of {weights.run.name}",
                checkpoints_hint(ledger, weights.run),
            )
        return roll_back(transaction, weights, reason)

    return log.write(work)


def refuse_abandoned(ledger: Ledger, weights: Weights) -> None:
    if weights.checkpoint is not None and weights.checkpoint.seq in ledger.abandoned:
        raise Refused(
            f"a rollback abandoned {weights}, and its shards may have gone to others",
            checkpoints_hint(ledger, weights.run),
        )


def roll_back(transaction: Transaction, weights: Weights, reason: str) -> RolledBack:
    ledger, run = transaction.ledger, weights.run
    seq = weights.checkpoint.seq if weights.checkpoint else None
    refuse_abandoned(ledger, weights)
    _refuse_if_resumed(ledger, weights, seq or 0)
    returns = _consumed_after(ledger, weights)
    claims = sorted(
        (c for c in ledger.claims.values() if c.run == run.name), key=lambda c: c.is_plan
    )
    given = [each for _, each in returns]
    for claim in claims:
        for name, shards in claim.shards.items():
            reused = shards & claim.reused.get(name, ShardSet())
            given += [_Given(name, shards - reused, None), _Given(name, reused, claim.reuse)]
    transaction.record(
        RunRolledBack(run.name, reason, seq),
        *(ClaimFailed(claim.id, run.name, reason, "rolled-back") for claim in claims),
        *(ShardsReturned(g.dataset, list(g.shards), run.name, number) for number, g in returns),
    )
    datasets = [ledger.datasets[name] for name in sorted({g.dataset for g in given} | run.datasets)]
    for dataset in datasets:
        _restore_pass(transaction, run, dataset, seq or run.seq)
    freed: ByDataset = {}
    kept: ByDataset = {}
    for each in given:
        add_shards(kept, each.dataset, _keep_partial(transaction, run, each, kept))
    for each in given:
        add_shards(freed, each.dataset, each.shards - kept.get(each.dataset, ShardSet()))
    for dataset in datasets:
        if dataset.cursor_changed:
            transaction.settle_cursor(dataset)
    target = str(weights) if weights.checkpoint else f"{run.name}@start"
    return RolledBack(run.name, target, frozen(freed), frozen(kept), [claim.id for claim in claims])


def _refuse_if_resumed(ledger: Ledger, weights: Weights, seq: int) -> None:
    for other in ledger.runs.values():
        parent = other.parent
        if parent is None or parent.run != weights.run.name:
            continue
        if parent.tip > weights.tip or (parent.checkpoint or 0) > seq:
            later = parent.run + (f"@#{parent.checkpoint}" if parent.checkpoint else "")
            raise Refused(
                f"{other.name} resumed from {later}, which is later, and holds its shards",
                "To go on from the earlier weights, start a new run with --resume.",
            )


def _consumed_after(ledger: Ledger, weights: Weights) -> list[tuple[int | None, _Given]]:
    """What the run still has on its books and the weights do not hold, with the pass of each."""
    run = weights.run
    later: dict[tuple[str, int | None], _Given] = {}
    for step in steps_back(ledger, run.tip, until=weights.tip):
        if step.kind == "consumed":
            reuse = step.reuse if step.in_pass is None else None
            given = _Given(step.dataset, ShardSet(), reuse)
            later.setdefault((step.dataset, step.in_pass), given).shards.update(step.shards)
    for use in uses_in(ledger, weights, own=True) if later else ():
        if not use.partial and (use.dataset, use.in_pass) in later:
            later[use.dataset, use.in_pass].shards.discard(use.shard)
    returns = []
    for (name, number), given in later.items():
        dataset = ledger.datasets[name]
        if number is None or number <= dataset.now.number:
            booked = dataset.reused if number is None else ledger.pass_of(dataset, number).by_run
            if shards := given.shards & booked.get(run.name, ShardSet()):
                returns.append((number, _Given(name, shards, given.reuse)))
    return returns


def _restore_pass(transaction: Transaction, run: Run, dataset: Dataset, seq: int) -> None:
    """Undo the passes begun since `seq`, but none that others have used: they would lose it."""
    while dataset.now.number > 1 and dataset.now.started > seq and dataset.is_pass_untouched():
        transaction.record(PassReopened(dataset.name, run.name))


def _keep_partial(transaction: Transaction, run: Run, given: _Given, kept: ByDataset) -> ShardSet:
    dataset = transaction.ledger.datasets[given.dataset]
    shards = given.shards & run.partial.get(dataset.name, ShardSet())
    shards -= kept.get(dataset.name, ShardSet())
    if given.reuse is None:
        shards &= dataset.remaining() - dataset.claimed
    put_in_plan(transaction, run, dataset.name, shards, given.reuse, kept=True)
    return shards
