"""Checks on claims, failures and checkpoints."""

import os
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

from eventlog.audit.findings import Here, Occurrence, check, local_check
from eventlog.audit.history import History, shards_in
from eventlog.cache.index import Entry
from eventlog.events import ClaimFailed, CursorReset, FinishRefused, RunFailed, ShardsConsumed
from eventlog.shardset import ShardSet
from eventlog.state.ledger import ByDataset, Checkpoint, Claim, Dataset, Ledger, add_shards
from eventlog.state.lineage import steps_back
from eventlog.state.weights import Weights, label, uses_in
from eventlog.text import shorten
from eventlog.training.holders import holder_here, why_gone

_LONG_SILENCE = timedelta(days=3)


@check("repeated-failure")
def repeated_failures(history: History) -> Iterator[Occurrence]:
    """Two or more failures or resets of a shard, with no training of it in between."""
    for name, dataset in history.ledger.datasets.items():
        failures = history.seqs(ClaimFailed, CursorReset, dataset=name)
        if len(failures) < 2:
            continue
        once, twice, mended = ShardSet(), ShardSet(), ShardSet()
        failed: list[Entry] = []
        for entry in history.load(failures | history.seqs(ShardsConsumed, dataset=name)):
            shards = shards_in(entry, name)
            if isinstance(entry.data, ShardsConsumed):
                mended |= twice & shards
                once -= shards
                twice -= shards
            elif getattr(entry.data, "outcome", None) != "rolled-back":
                twice |= once & shards
                once |= shards
                failed.append(entry)
        yield from _failures(dataset, failed, twice - dataset.held_out, mended | twice)


def _failures(
    dataset: Dataset, failed: list[Entry], failing: ShardSet, ever: ShardSet
) -> Iterator[Occurrence]:
    counts = Counter(shard for e in failed for shard in shards_in(e, dataset.name) & failing)
    most = max(counts.values(), default=0)
    times = f"{'up to ' * (len(set(counts.values())) > 1)}{most} times"
    for entry in failed:
        if shards := shards_in(entry, dataset.name) & failing:
            yield Occurrence(
                severity="warning",
                message="{shards} failed {times} and has not trained since. Last: {reason}",
                advice="`evlog why {dataset} {first}` shows each cause. To set a bad shard aside: "
                "evlog append shards.unready dataset={dataset} shards={numbers} reason=TEXT",
                facts={
                    "times": times,
                    "reason": shorten(entry.data.reason, 300),
                    "first": shards.min(),
                },
                dataset=dataset.name,
                shards=shards,
                events=[entry.seq],
            )
        elif shards := shards_in(entry, dataset.name) & ever:
            yield Occurrence(
                severity="info",
                message="{shards} failed repeatedly, and has since been consumed or held out.",
                advice="",
                dataset=dataset.name,
                shards=shards,
                events=[entry.seq],
            )


@check("stale-claim")
def unknown_outcomes(history: History) -> Iterator[Occurrence]:
    for entry in history.entries(RunFailed):
        if claim := history.ledger.claims.get(entry.data.claim or ""):
            yield from _stale(claim, "its command failed after changing the weights", entry.seq)


@local_check("stale-claim")
def vanished_holders(history: History, here: Here) -> Iterator[Occurrence]:
    claims = [c for c in history.ledger.claims.values() if not (c.is_plan or c.uncertain)]
    this_process = holder_here(os.getpid()) if claims else None
    for claim in claims:
        assert this_process is not None
        why = claim.holder and why_gone(claim.holder, this_process)
        is_watched = claim.holder and claim.holder.machine == this_process.machine
        if claim.expires is not None and claim.expires <= here.now:
            why = why or f"its lease ran out at {claim.expires:%Y-%m-%d %H:%M} UTC"
        elif claim.expires is None and not is_watched:
            age = here.now - history.index.entry(claim.seq).time
            why = why or (f"it was taken {age.days} days ago" if age > _LONG_SILENCE else None)
        if why:
            yield from _stale(claim, why, claim.seq)


def _stale(claim: Claim, why: str, seq: int) -> Iterator[Occurrence]:
    for name, shards in claim.shards.items():
        yield Occurrence(
            severity="warning",
            message="{shards} is still claimed, and the outcome is unknown. "
            "For claim {claim} of {run}, {why}.",
            advice="If it trained: evlog done {claim} --checkpoint PATH. "
            "If not: evlog fail {claim} --reason TEXT",
            facts={"claim": claim.id, "run": claim.run, "why": why},
            dataset=name,
            topic=f"{claim.id} {claim.expires}",
            shards=shards,
            events=[claim.seq, seq],
        )


@check("late-finish")
def late_finishes(history: History) -> Iterator[Occurrence]:
    for entry in history.entries(FinishRefused):
        for name, shards in entry.subject.shards.items():
            yield Occurrence(
                severity="warning",
                message="{run} tried to finish {shards} after its claim had ended. "
                "Weights may exist that hold more than the log says.",
                advice="Make sure that those weights are not in use, and acknowledge this.",
                facts={"run": entry.data.run},
                dataset=name,
                topic=entry.data.run,
                shards=shards,
                events=[entry.seq],
            )


@check("checkpoint-digest-reused")
def unchanged_weights(history: History) -> Iterator[Occurrence]:
    ledger = history.ledger
    for digest in ledger.checkpoints_by_digest:
        seqs = ledger.checkpoints_by_digest[digest]
        for earlier, later in pairwise(
            map(ledger.checkpoints.__getitem__, seqs if seqs[1:] else ())
        ):
            for name, shards in _trained_between(ledger, earlier, later).items():
                yield Occurrence(
                    severity="info" if later.seq in ledger.abandoned else "warning",
                    message="The weights did not change when {run} consumed {shards}: "
                    "{later} has the same digest as {earlier}.",
                    advice="Check that training saves to the path that is recorded. If nothing "
                    "trained, give the shards back with `evlog rollback`.",
                    facts={"run": later.run, "earlier": label(earlier), "later": label(later)},
                    dataset=name,
                    topic=later.run,
                    shards=shards,
                    events=[earlier.seq, later.seq],
                )


def _trained_between(ledger: Ledger, earlier: Checkpoint, later: Checkpoint) -> ByDataset:
    """What `later` is said to have learnt that `earlier` had not.

    Nothing, for weights that were recorded while saving and again on finishing, or that a
    deterministic run made again from the same shards.
    """
    new: ByDataset = {}
    steps = list(steps_back(ledger, later.tip, earlier.tip)) if later.run == earlier.run else []
    if later.run == earlier.run and (steps[-1].previous if steps else later.tip) == earlier.tip:
        has_stepped = None not in (earlier.step, later.step) and earlier.step != later.step
        for step in steps:
            if step.kind == "consumed" and (has_stepped or step.claimed > earlier.seq):
                add_shards(new, step.dataset, step.shards)
        return new
    before, after = (
        uses_in(ledger, Weights(ledger.runs[c.run], c, c.tip)) for c in (earlier, later)
    )
    finished = Counter((use.dataset, use.shard) for use in after if not use.partial)
    for name, shard in finished - Counter((use.dataset, use.shard) for use in before):
        add_shards(new, name, [shard])
    return new
