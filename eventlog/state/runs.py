"""The effects of run events. Their rules are in `eventlog.training`, which alone writes them."""

from eventlog.chain.lines import Record
from eventlog.events import (
    CheckpointFiles,
    CheckpointSaved,
    ClaimFailed,
    ClaimRenewed,
    RunFailed,
    RunRolledBack,
    RunStarted,
    ShardsClaimed,
    ShardsPartial,
    ShardsPlanned,
)
from eventlog.shardset import ShardSet, span
from eventlog.state import claims, lineage
from eventlog.state.fold import effect
from eventlog.state.ledger import Checkpoint, Claim, Ledger, Parent, SeqSet, Step


@effect(RunStarted)
def _start(ledger: Ledger, event: RunStarted, record: Record) -> None:
    run = ledger.run(event.run)
    run.provenance = event.provenance
    if event.resume is not None:
        source = ledger.run(event.resume.run)
        if checkpoint := ledger.checkpoints.get(event.resume.checkpoint or 0):
            run.parent = Parent(source.name, checkpoint.seq, checkpoint.tip, checkpoint.seq)
        else:
            run.parent = Parent(source.name, None, source.tip, record.seq)


def _open(ledger: Ledger, event: ShardsPlanned | ShardsClaimed, record: Record) -> Claim:
    run = ledger.run(event.run)
    run.imported = False
    run.datasets.add(ledger.dataset(event.dataset).name)
    ledger.registry_changed = record.seq
    return ledger.claims.setdefault(event.claim, Claim(event.claim, run.name, record.seq))


@effect(ShardsPlanned)
def _plan(ledger: Ledger, event: ShardsPlanned, record: Record) -> None:
    plan, shards = _open(ledger, event, record), ShardSet(event.shards)
    plan.is_plan = True
    plan.reuse = event.reuse or plan.reuse
    ledger.run(event.run).plan = plan.id
    claims.give(plan, ledger.dataset(event.dataset), shards, shards if event.reuse else ShardSet())


@effect(ShardsClaimed)
def _claim(ledger: Ledger, event: ShardsClaimed, record: Record) -> None:
    claim, dataset = _open(ledger, event, record), ledger.dataset(event.dataset)
    claim.worker, claim.holder, claim.expires = event.worker, event.holder, event.expires
    claim.plan, claim.whole_plan = event.plan, event.whole_plan
    shards, reused = ShardSet(event.shards), ShardSet()
    if plan := ledger.claims.get(event.plan or ""):
        reused = claims.take(plan, dataset, shards)[1]
        claim.reuse = plan.reuse
        plan.one_at_a_time = not event.whole_plan
    claims.give(claim, dataset, shards, reused)


@effect(ClaimRenewed)
def _renew(ledger: Ledger, event: ClaimRenewed, record: Record) -> None:
    if claim := ledger.claims.get(event.claim):
        claim.expires = event.expires


@effect(ClaimFailed)
def _fail(ledger: Ledger, event: ClaimFailed, record: Record) -> None:
    claim = ledger.claims.get(event.claim)
    if claim is None:
        return
    if event.outcome == "failed" and not (claim.is_plan or claim.whole_plan):
        for name, shards in claim.shards.items():
            failures = ledger.dataset(name).failures
            for shard in shards:
                failures[shard] = failures.get(shard, 0) + 1
    claims.close(ledger, claim, event.outcome)
    ledger.registry_changed = record.seq


@effect(RunFailed)
def _leave_unknown(ledger: Ledger, event: RunFailed, record: Record) -> None:
    ledger.run(event.run)
    if claim := ledger.claims.get(event.claim or ""):
        claim.uncertain = True


@effect(ShardsPartial)
def _hold_in_part(ledger: Ledger, event: ShardsPartial, record: Record) -> None:
    run, dataset = ledger.run(event.run), ledger.dataset(event.dataset)
    claim = ledger.claims.get(event.claim)
    handed_out = claim.seq if claim else record.seq
    step = Step(
        run.tip,
        "partial",
        record.seq,
        handed_out,
        dataset.name,
        event.shards,
        dataset.now.number,
        None,
    )
    lineage.extend(ledger, run, step)


@effect(CheckpointSaved)
def _save(ledger: Ledger, event: CheckpointSaved, record: Record) -> None:
    run = ledger.run(event.run)
    run.checkpoints.add(record.seq)
    ledger.checkpoints[record.seq] = Checkpoint(
        record.seq,
        run.name,
        run.tip,
        event.step,
        event.tokens,
        event.path,
        event.digest,
        dict(event.files),
        event.asserted,
        event.found,
    )
    if event.path is not None:
        saved_there = ledger.checkpoints_by_path.get(event.path) or SeqSet()
        saved_there.add(record.seq)
        ledger.checkpoints_by_path[event.path] = saved_there
    if event.digest is not None:
        alike = ledger.checkpoints_by_digest.get(event.digest) or []
        alike.append(record.seq)
        ledger.checkpoints_by_digest[event.digest] = alike


@effect(CheckpointFiles)
def _add_files(ledger: Ledger, event: CheckpointFiles, record: Record) -> None:
    if checkpoint := ledger.checkpoints.get(event.checkpoint):
        checkpoint.files.update(event.files)
        ledger.checkpoints[checkpoint.seq] = checkpoint


@effect(RunRolledBack)
def _roll_back(ledger: Ledger, event: RunRolledBack, record: Record) -> None:
    run = ledger.run(event.run)
    target = ledger.checkpoints.get(event.checkpoint or 0)
    ledger.abandoned |= run.checkpoints - span(0, target.seq + 1 if target else 0)
    run.tip = target.tip if target else 0
    run.partial = lineage.partial_at(ledger, run.tip)
