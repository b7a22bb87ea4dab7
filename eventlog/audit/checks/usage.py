"""Checks on which shards were trained on."""

from collections.abc import Iterator

from eventlog.audit.findings import Occurrence, check
from eventlog.audit.history import History, shards_in
from eventlog.audit.standing import ever_passed
from eventlog.events import ShardsConsumed, ShardsHeldOut
from eventlog.shardset import ShardSet, span
from eventlog.state.ledger import SeqSet
from eventlog.state.weights import Use, shards_of


@check("consumed-twice")
def consumed_twice(history: History) -> Iterator[Occurrence]:
    firsts: dict[tuple[str, int | None, int], Use] = {}
    for use in history.uses:
        if use.partial or use.reuse is not None:
            continue
        first = firsts.setdefault((use.dataset, use.in_pass, use.shard), use)
        if first is not use:
            yield Occurrence(
                severity="error",
                message="{shards} was consumed twice in one pass with no reason given, "
                "most recently by {first} and then {second}.",
                advice="If one record is wrong: evlog append shards.released dataset={dataset} "
                "shards={numbers} run=RUN reason=TEXT. If it was meant, acknowledge this.",
                facts={"first": first.run, "second": use.run},
                dataset=use.dataset,
                shards=[use.shard],
                events=[first.seq, use.seq],
            )


@check("holdout-consumed")
def holdouts_consumed(history: History) -> Iterator[Occurrence]:
    datasets = history.ledger.datasets
    spoiled: dict[tuple[str, str], list[Use]] = {}
    for use in history.uses:
        if use.shard in datasets[use.dataset].held_out:
            spoiled.setdefault((use.dataset, use.run), []).append(use)
    for (name, run), uses in spoiled.items():
        for entry in history.entries(ShardsHeldOut, dataset=name):
            held = shards_in(entry, name)
            for use in (use for use in uses if use.shard in held):
                yield Occurrence(
                    severity="error",
                    message="{shards} is held out, yet {run} trained on it.",
                    advice="Do not evaluate these weights on it. If a record is wrong, append "
                    "shards.released with run=RUN, or with holdout=true.",
                    facts={"run": run},
                    dataset=name,
                    topic=run,
                    shards=[use.shard],
                    events=[entry.seq, use.seq],
                )


@check("unconfirmed-training")
def exit_status_only(history: History) -> Iterator[Occurrence]:
    standing = SeqSet(use.seq for use in history.uses) & history.seqs(ShardsConsumed)
    for entry in history.load(standing):
        if entry.data.exit_status_only:
            [(name, shards)] = entry.subject.shards.items()
            yield Occurrence(
                severity="info",
                message="Only a command's exit status shows that {shards} trained.",
                advice="`evlog run --checkpoint PATH` also checks that the weights changed.",
                dataset=name,
                topic="exit status",
                shards=shards,
                events=[entry.seq],
            )


@check("gap")
def gaps(history: History) -> Iterator[Occurrence]:
    """Shards that were left behind when a higher one was taken."""
    ledger, trained = history.ledger, shards_of(history.uses)
    for name, takings in _takings(history).items():
        dataset = ledger.datasets[name]
        used = trained.get(name, ShardSet()) | dataset.claimed | ever_passed(ledger, dataset)
        unused, reached = dataset.all_shards() - used - dataset.held_out - dataset.unready, 0
        for seq, shard in sorted(takings) if used else ():
            if shard > reached and unused.range_cardinality(reached, shard):
                yield Occurrence(
                    severity="info",
                    message="Nothing has used {shards}, though higher shards are taken.",
                    advice="If they were trained on, append shards.consumed. "
                    "Otherwise plans and claims will hand them out.",
                    dataset=name,
                    shards=unused & span(reached, shard),
                    events=[seq],
                )
            reached = max(reached, shard)


def _takings(history: History) -> dict[str, list[tuple[int, int]]]:
    """By dataset, events and the shards that they took.

    Holding out the last shards is usual, so a holdout counts only where a registry listed it.
    """
    takings: dict[str, list[tuple[int, int]]] = {}
    for use in history.uses:
        takings.setdefault(use.dataset, []).append((use.claimed, use.shard))
    for claim in history.ledger.claims.values():
        for name, shards in claim.shards.items():
            takings.setdefault(name, []).append((claim.seq, shards.max()))
    for entry in history.load(history.seqs(ShardsHeldOut) & history.index.imported()):
        for name, shards in entry.subject.shards.items():
            if not entry.data.unlisted and (
                held := shards & history.ledger.datasets[name].held_out
            ):
                takings.setdefault(name, []).append((entry.seq, held.max()))
    return takings
