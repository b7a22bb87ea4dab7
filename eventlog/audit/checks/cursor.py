"""Checks on the cursor: where it went back, and what it passed."""

from collections import Counter
from collections.abc import Iterator

from eventlog.audit.findings import Occurrence, check
from eventlog.audit.history import History, shards_in
from eventlog.audit.incidents import cause_of
from eventlog.events import CursorMoved, CursorReset
from eventlog.shardset import ShardSet
from eventlog.state.ledger import Dataset
from eventlog.text import shorten

_TOLD_APART = 20
"""A dataset's resets after this many share one finding."""


@check("reset")
def resets(history: History) -> Iterator[Occurrence]:
    counts: Counter[str] = Counter()
    for entry in history.entries(CursorReset):
        [(name, voided)] = entry.subject.shards.items()
        counts[name] += 1
        is_apart = counts[name] <= _TOLD_APART
        yield Occurrence(
            severity="info",
            message="The cursor was reset {move}, voiding {shards} ({cause}): {reason}"
            if is_apart
            else "Further resets voided {shards}. The newest: {reason}",
            advice="`evlog why {dataset}` shows each reset with its evidence.",
            facts={
                "move": f"{entry.subject.cursor} → {entry.data.to}",
                "cause": cause_of(entry) if is_apart else "",
                "reason": shorten(entry.data.reason, 300),
            },
            dataset=name,
            topic=str(entry.seq) if is_apart else "further",
            shards=voided,
            events=[entry.seq],
        )


@check("unexplained-rewind")
def rewinds(history: History) -> Iterator[Occurrence]:
    """The rules refuse these, so they come from imports."""
    for entry in history.load(history.seqs(CursorMoved) & history.index.imported()):
        move, before = entry.data, entry.subject.cursor or 0
        if move.to < before and not (move.wrap or move.auto):
            [(name, shards)] = entry.subject.shards.items()
            yield Occurrence(
                severity="warning",
                message="The cursor moved back over {shards} with no reason given, "
                "most recently {move}. They may have been trained on twice.",
                advice="Find out whether they trained, and acknowledge this with the answer.",
                facts={"move": f"{before} → {move.to}"},
                dataset=name,
                shards=shards,
                events=[entry.seq],
            )


@check("unconfirmed-training")
def passed_shards(history: History) -> Iterator[Occurrence]:
    for dataset in history.ledger.datasets.values():
        unproven = _unproven(history, dataset)
        moves = history.seqs(CursorMoved, dataset=dataset.name) if unproven else ShardSet()
        # Newest first: an earlier move over the same shard was voided by a reset.
        for entry in history.index.entries(reversed(moves.to_array())):
            waiting = unproven.get(entry.subject.in_pass or 0, ShardSet())
            is_forward = entry.data.wrap or entry.data.to >= (entry.subject.cursor or 0)
            if is_forward and (shards := shards_in(entry, dataset.name) & waiting):
                waiting -= shards
                yield Occurrence(
                    severity="warning",
                    message="The cursor handed out {shards}, and nothing shows that they trained.",
                    advice="If they did: evlog append shards.consumed dataset={dataset} "
                    "shards={numbers} run=RUN. If not: evlog reset {dataset} --to N --reason TEXT",
                    dataset=dataset.name,
                    shards=shards,
                    events=[entry.seq],
                )


def _unproven(history: History, dataset: Dataset) -> dict[int, ShardSet]:
    """By pass, the shards that were passed and have not been consumed since."""
    unproven, consumed_since = {}, ShardSet()
    for number in range(dataset.now.number, 0, -1):
        in_pass = history.ledger.pass_of(dataset, number)
        consumed_since |= in_pass.spent
        if shards := in_pass.passed - consumed_since:
            unproven[number] = shards
    return unproven
