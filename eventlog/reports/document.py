"""The JSON report. It is what gets signed, and the pages show nothing that is not in it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from eventlog.audit.findings import Finding
from eventlog.audit.incidents import Failure, Reset, Rollback
from eventlog.events import Provenance
from eventlog.events.base import Count, Position, Shard

ShardLists = dict[str, list[Shard]]
Basis = Literal["claim", "exit-status", "asserted", "imported"]
State = Literal[
    "whole", "partial", "elsewhere", "held-out", "claimed", "passed", "not-ready", "free"
]


class Part(Struct, frozen=True, gc=False):
    pass


class Source(Part, frozen=True):
    """The log as it stood when the report was made."""

    identity: str
    size: Count
    root: str
    seal: str
    key: str
    """The public key that made `seal`."""
    time: datetime


class ShardUse(Part, frozen=True, omit_defaults=True):
    dataset: str
    shard: Shard
    run: str
    claimed: int
    """The event that handed it out. It fixes `location` and `sha256`."""
    seq: int
    times_seen: int
    """How often this shard is in the report's weights, all uses counted."""
    basis: Basis
    sha256: str | None
    location: str | None
    partial: bool = False
    reuse: str | None = None


class Launch(Part, frozen=True):
    seq: int
    time: datetime
    signer: str
    provenance: Provenance


class RunFacts(Part, frozen=True):
    """A run, up to the point at which the report's weights hold it."""

    name: str
    seq: int
    imported: bool
    resumed_from: str | None
    resumed_checkpoint: int | None
    """The event of that checkpoint. None if the whole run was asserted as the parent."""
    checkpoint: str | None
    step: int | None
    tokens: int | None
    shards: ShardLists
    launches: list[Launch]


class Saved(Part, frozen=True):
    name: str
    seq: int
    run: str
    after: int | None
    """The checkpoint of the same run that it continues."""
    step: int | None
    tokens: int | None
    digest: str | None
    abandoned: bool
    asserted: bool


class Model(Part, frozen=True):
    """The checkpoint that a report describes."""

    name: str
    seq: int
    time: datetime
    signer: str
    path: str | None
    digest: str | None
    files: dict[str, str]
    position: Any
    abandoned: bool
    asserted: bool


class Layer(Part, frozen=True):
    """Shards that look alike on the map, written as ranges. A dataset's layers do not overlap."""

    state: State
    run: str | None
    shards: str


class Move(Part, frozen=True, array_like=True):
    seq: Count
    before: Position
    to: Position
    kind: Literal["move", "reset", "wrap", "rewind"]


class DatasetFacts(Part, frozen=True):
    count: Position | None
    cursor: int
    pass_: int = field(name="pass")
    uri: str | None
    map: list[Layer]
    moves: list[Move]
    """Every reset, wrap and rewind, and an even sample of the other moves."""


class Holdout(Part, frozen=True):
    statement: str
    held_out: ShardLists
    trained_on: ShardLists


class Unknown(Part, frozen=True):
    code: str
    message: str
    shards: ShardLists = {}


class Difference(Part, frozen=True):
    what: str
    here: str | None
    there: str | None


class Comparison(Part, frozen=True):
    checkpoint: str
    common: ShardLists
    only_here: ShardLists
    only_there: ShardLists
    other_content: ShardLists
    """In both, with different digests."""
    other_times: ShardLists
    """In both, but seen a different number of times, or only in part in one."""
    same_order: bool
    """Whether the common shards were first claimed in the same order."""
    settings: list[Difference]


class Document(Part, frozen=True, kw_only=True):
    report: Literal[1] = 1
    of: str | None
    """The weights, by a name that means them at this seal. None for the whole log."""
    run: str | None
    step: int | None
    tokens: int | None
    checkpoint: Model | None
    shards: ShardLists
    """All that are in the weights, whole or in part, through resumed runs."""
    partial: ShardLists
    holdout: Holdout
    unknown: list[Unknown]
    against: Comparison | None
    runs: list[RunFacts]
    checkpoints: list[Saved]
    datasets: dict[str, DatasetFacts]
    failures: list[Failure]
    resets: list[Reset]
    rollbacks: list[Rollback]
    findings: list[Finding]
    uses: list[ShardUse]
    log: Source
