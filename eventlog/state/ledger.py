"""What the fold accumulates. Only effects change it; rules and features only read it."""

import unicodedata
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from eventlog.events import Holder, JsonStyle, Provenance
from eventlog.shardset import MAX_SHARDS, ShardSet, span
from eventlog.state.table import Table

HOLDOUT = "holdout"
"""The registry's slot for held-out shards, and so no run's name."""

SeqSet = ShardSet
ByDataset = dict[str, ShardSet]


class Row(Struct, array_like=True, gc=False):
    """Saved in snapshots by position, without field names."""


def _shards() -> Any:
    return field(default_factory=ShardSet)


def _table() -> Any:
    return field(default_factory=lambda: Table[str, Any]())


class Pass(Row):
    """One epoch over a dataset."""

    number: int = 1
    started: int = 0
    passed: ShardSet = _shards()
    """Handed out by a user's cursor move, with no proof of training."""
    spent: ShardSet = _shards()
    """Consumed in this pass: the union of `by_run`."""
    by_run: dict[str, ShardSet] = {}


class PastReset(Struct, frozen=True):
    seq: int
    from_: int = field(name="from")
    to: int
    reason: str


class Dataset(Row):
    name: str
    count: int | None = None
    uri: str | None = None
    cursor: int = 0
    now: Pass = field(default_factory=Pass)
    ready: ShardSet | None = None
    unready: ShardSet = _shards()
    held_out: ShardSet = _shards()
    unlisted: ShardSet = _shards()
    """Holdouts that only the registry's notes name."""
    claimed: ShardSet = _shards()
    """In an open claim or plan, other than for reuse."""
    consumed: dict[str, ShardSet] = {}
    """By run, over all passes and reuse."""
    reused: dict[str, ShardSet] = {}
    stored: dict[str, ShardSet] = {}
    """Shards that were ever given a location or digest, by stage."""
    failures: dict[int, int] = {}
    """Failed claims of each shard since it last trained or was quarantined."""
    reset_count: int = 0
    resets: list[PastReset] = []
    """The newest few. The index has them all."""
    cursor_changed: int = 0
    """The `seq` of the last cursor event, or 0 if the cursor was never used."""
    ready_changed: int = 0

    def all_shards(self) -> ShardSet:
        return span(0, MAX_SHARDS if self.count is None else self.count)

    def remaining(self) -> ShardSet:
        """Shards that this pass has not dealt with, whether or not they are ready or claimed."""
        return self.all_shards() - self.now.spent - self.now.passed - self.held_out

    def only_ready(self, shards: ShardSet) -> ShardSet:
        return shards - self.unready if self.ready is None else shards & self.ready

    def free(self) -> ShardSet:
        return self.only_ready(self.remaining() - self.claimed)

    def ever_consumed(self) -> ShardSet:
        return ShardSet.union(ShardSet(), *self.consumed.values())

    def is_pass_untouched(self) -> bool:
        return not (self.now.passed or self.now.spent or self.claimed)

    def forget_failures(self, shards: ShardSet) -> None:
        if self.failures:
            for shard in ShardSet(self.failures) & shards:
                del self.failures[shard]


class Artifact(Row):
    """One version of a file."""

    seq: int
    path: str | None
    uri: str | None
    stage: str | None
    sha256: str | None
    bytes: int | None
    imported: bool
    deleted: int | None = None


class Place(Row):
    """The shard or split that a file belongs to."""

    dataset: str
    shard: int | None
    split: str | None

    @property
    def key(self) -> str:
        return f"{self.dataset}\0{self.shard}\0{self.split or ''}"

    @classmethod
    def from_key(cls, key: str) -> "Place":
        dataset, shard, split = key.split("\0", 2)
        return cls(dataset, int(shard) if shard.isdigit() else None, split or None)


class Claim(Row):
    """An open claim or plan."""

    id: str
    run: str
    seq: int
    is_plan: bool = False
    shards: ByDataset = {}
    """What is left to finish. A plan's shards leave it while a claim has them."""
    total: ByDataset = {}
    """Every shard that it ever had."""
    reused: ByDataset = {}
    reuse: str | None = None
    plan: str | None = None
    whole_plan: bool = False
    one_at_a_time: bool = False
    """Whether this plan is worked through by claims, rather than streamed."""
    worker: str | None = None
    holder: Holder | None = None
    expires: datetime | None = None
    uncertain: bool = False
    """Whether its command failed after changing the weights."""


class ClosedClaim(Row):
    run: str
    outcome: str
    seq: int
    shards: ByDataset


class Step(Row):
    """One link in what a run's weights hold. A rollback moves the run's tip back along these."""

    previous: int
    """0 at the run's start."""
    kind: Literal["consumed", "partial", "released"]
    seq: int
    claimed: int
    """The `seq` at which the shards were handed out."""
    dataset: str
    shards: list[int]
    in_pass: int | None
    """None for a plan's reuse, which stands outside the passes."""
    reuse: str | None


class Checkpoint(Row):
    seq: int
    run: str
    tip: int
    step: int | None
    tokens: int | None
    path: str | None
    digest: str | None
    files: dict[str, str]
    asserted: bool
    found: str | None


class Parent(Row):
    """The weights that a run resumed from, as of event `seq`."""

    run: str
    checkpoint: int | None
    tip: int
    seq: int


class Run(Row):
    name: str
    seq: int
    imported: bool
    """Whether it is known only from imports."""
    tip: int = 0
    parent: Parent | None = None
    plan: str | None = None
    checkpoints: SeqSet = _shards()
    partial: ByDataset = {}
    """Shards that its surviving checkpoints hold in part."""
    datasets: set[str] = set()
    """Those that it has planned or claimed from."""
    provenance: Provenance | None = None


class Layout(Row):
    """One imported version of the registry file. See `RegistryDescribed`."""

    document: str
    run_first: list[str]
    style: JsonStyle


class Ledger(Row):
    """The state after `size` events."""

    size: int = 0
    datasets: dict[str, Dataset] = {}
    runs: dict[str, Run] = {}
    claims: dict[str, Claim] = {}
    abandoned: SeqSet = _shards()
    """Checkpoints that a rollback left behind."""
    registries: SeqSet = _shards()
    """The keys of `layouts`."""
    registry_changed: int = 0
    step_count: int = 0
    home: str | None = None
    """The URL of the store that the log last moved to."""
    is_leaving: bool = False
    stores_left: set[str] = set()

    past_passes: Table[str, Pass] = _table()
    artifacts: Table[str, list[Artifact]] = _table()
    """Every version, oldest first, by `Place.key`."""
    places_by_path: Table[str, Place] = _table()
    places_by_digest: Table[str, Place] = _table()
    """By dataset and SHA-256."""
    closed_claims: Table[str, ClosedClaim] = _table()
    steps: Table[int, Step] = _table()
    checkpoints: Table[int, Checkpoint] = _table()
    checkpoints_by_path: Table[str, SeqSet] = _table()
    checkpoints_by_digest: Table[str, list[int]] = _table()
    layouts: Table[int, Layout] = _table()
    requests: Table[str, tuple[str, int]] = _table()
    """Each idempotency key's request digest and commit."""

    def dataset(self, name: str) -> Dataset:
        """For effects, which never refuse: a dataset that nothing declared simply appears."""
        dataset = self.datasets.get(name)
        if dataset is None:
            name = nfc(name)
            dataset = self.datasets.setdefault(name, Dataset(name))
        return dataset

    def run(self, name: str, imported: bool = False) -> Run:
        """For effects: the run of this name, which its first event starts."""
        run = self.runs.get(name)
        if run is None:
            name = nfc(name)
            run = self.runs.setdefault(name, Run(name, self.size, imported))
        return run

    def claims_on(self, dataset: str) -> list[Claim]:
        return [claim for claim in self.claims.values() if dataset in claim.shards]

    def pass_of(self, dataset: Dataset, number: int) -> Pass:
        if number == dataset.now.number:
            return dataset.now
        return self.past_passes[pass_key(dataset, number)]


def pass_key(dataset: Dataset, number: int) -> str:
    return f"{dataset.name}\0{number}"


def nfc(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def spells_holdout(name: str) -> bool:
    letters = "".join(filter(str.isalnum, name.lower())) if len(name) < 10 else ""
    return letters in ("holdout", "holdouts", "heldout")


def add_shards(sets: dict[str, ShardSet], key: str, shards: ShardSet | list[int]) -> None:
    if key in sets:
        sets[key].update(shards)
    elif shards:
        sets[key] = ShardSet(shards)


def remove_shards(sets: dict[str, ShardSet], key: str, shards: ShardSet) -> ShardSet:
    """Take shards out of one set, dropping it once empty. Returns those that it held."""
    if key not in sets:
        return ShardSet()
    removed = sets[key] & shards
    sets[key] -= removed
    if not sets[key]:
        del sets[key]
    return removed
