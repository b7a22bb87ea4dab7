"""The state as users get it: a copy that later events do not change."""

from collections.abc import Iterable, Iterator, Set
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from eventlog.events import Holder
from eventlog.shardset import ShardSet, format_shards
from eventlog.state.ledger import ByDataset, Claim, Dataset, Ledger, PastReset, Run, add_shards
from eventlog.state.lineage import newest_checkpoint


class Shards(Set[int]):
    """Shard numbers in order. It works as a set, can be indexed, and equals a sorted list."""

    def __init__(self, shards: Iterable[int] = ()) -> None:
        self._members: ShardSet = ShardSet(
            shards._members if isinstance(shards, Shards) else shards
        )

    @classmethod
    def union(cls, sets: Iterable["Shards"]) -> "Shards":
        return cls(ShardSet.union(ShardSet(), *(each._members for each in sets)))

    def __contains__(self, shard: object) -> bool:
        return isinstance(shard, int) and 0 <= shard < 2**32 and shard in self._members

    def __iter__(self) -> Iterator[int]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, position: int) -> int:
        return self._members[position]

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Shards):
            return self._members == other._members
        if isinstance(other, list | tuple | range):
            return list(self) == list(other)
        return super().__eq__(other)

    def __str__(self) -> str:
        return format_shards(self._members)

    def __repr__(self) -> str:
        return f"Shards({self})"


class DatasetState(Struct, frozen=True):
    shards: int | None
    cursor: int
    pass_: int = field(name="pass")
    ready: Shards | None
    unready: Shards
    held_out: Shards
    passed: Shards
    """Handed out in this pass by a cursor move, with no proof of training."""
    consumed: dict[str, Shards]
    """By run, over all passes."""
    claimed: dict[str, Shards]
    """By run, with plans."""
    free: int | None
    """How many shards could be handed out now."""
    uri: str | None
    reset_count: int
    resets: list[PastReset]
    """The newest twenty. `Log.why` has them all."""


class RunState(Struct, frozen=True):
    resumed_from: str | None
    checkpoint: str | None
    """The newest one, as `RUN@#seq`."""
    step: int | None
    tokens: int | None
    partial: dict[str, Shards]
    imported: bool


class ClaimState(Struct, frozen=True):
    run: str
    shards: dict[str, Shards]
    plan: bool
    seq: int
    worker: str | None
    holder: Holder | None
    expires: datetime | None
    outcome_unknown: bool


class State(Struct, frozen=True):
    """The datasets, runs and open claims after `size` events."""

    size: int
    datasets: dict[str, DatasetState]
    runs: dict[str, RunState]
    claims: dict[str, ClaimState]

    def to_dict(self) -> dict[str, Any]:
        """What `evlog replay --json` prints."""
        document: dict[str, Any] = msgspec.to_builtins(self, enc_hook=list)
        return document


def view(ledger: Ledger) -> State:
    claimed = claimed_by_run(ledger)
    return State(
        ledger.size,
        {name: _dataset(d, claimed.get(name, {})) for name, d in ledger.datasets.items()},
        {name: _run(ledger, run) for name, run in ledger.runs.items()},
        {name: _claim(claim) for name, claim in ledger.claims.items()},
    )


def claimed_by_run(ledger: Ledger) -> dict[str, dict[str, ShardSet]]:
    """The shards in open claims and plans, by dataset and then by run."""
    claimed: dict[str, dict[str, ShardSet]] = {}
    for claim in ledger.claims.values():
        for name, shards in claim.shards.items():
            add_shards(claimed.setdefault(name, {}), claim.run, shards)
    return claimed


def frozen(sets: ByDataset) -> dict[str, Shards]:
    return {name: Shards(shards) for name, shards in sets.items()}


def _dataset(dataset: Dataset, claimed: dict[str, ShardSet]) -> DatasetState:
    return DatasetState(
        dataset.count,
        dataset.cursor,
        dataset.now.number,
        None if dataset.ready is None else Shards(dataset.ready),
        Shards(dataset.unready),
        Shards(dataset.held_out),
        Shards(dataset.now.passed),
        frozen(dataset.consumed),
        frozen(claimed),
        None if dataset.count is None else len(dataset.free()),
        dataset.uri,
        dataset.reset_count,
        list(dataset.resets),
    )


def _run(ledger: Ledger, run: Run) -> RunState:
    parent, newest = run.parent, newest_checkpoint(ledger, run)
    resumed_from = None
    if parent is not None:
        resumed_from = parent.run + ("" if parent.checkpoint is None else f"@#{parent.checkpoint}")
    return RunState(
        resumed_from,
        f"{run.name}@#{newest.seq}" if newest else None,
        newest.step if newest else None,
        newest.tokens if newest else None,
        frozen(run.partial),
        run.imported,
    )


def _claim(claim: Claim) -> ClaimState:
    return ClaimState(
        claim.run,
        frozen(claim.shards),
        claim.is_plan,
        claim.seq,
        claim.worker,
        claim.holder,
        claim.expires,
        claim.uncertain,
    )
