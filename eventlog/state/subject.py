"""What an event is about, including what only the state before it can tell."""

from eventlog.events import (
    ArtifactDeleted,
    ArtifactStored,
    ClaimFailed,
    ClaimRenewed,
    CursorMoved,
    CursorReset,
    DatasetDeclared,
    Event,
    FinishRefused,
    RunFailed,
)
from eventlog.shardset import ShardSet, span
from eventlog.state.artifacts import place_of
from eventlog.state.cursor import crossed, reset_range
from eventlog.state.ledger import ByDataset, Dataset, Ledger, Row, nfc


class Subject(Row):
    run: str | None = None
    shards: ByDataset = {}
    """By dataset: those that a move crossed, a reset voided, a claim held, and so on."""
    cursor: int | None = None
    """For a move or a reset, where the cursor stood before."""
    in_pass: int | None = None
    """For an event about one dataset, the pass that it acted on."""


def subject_of(ledger: Ledger, event: object) -> Subject:
    """Call this before the event is folded."""
    if not isinstance(event, Event):
        return Subject()
    run = getattr(event, "run", None)
    run = run and nfc(run)
    if isinstance(event, ClaimFailed | ClaimRenewed | FinishRefused | RunFailed):
        claim = ledger.claims.get(event.claim or "") or ledger.closed_claims.get(event.claim or "")
        return Subject(run, {name: s.copy() for name, s in claim.shards.items()} if claim else {})
    if isinstance(event, ArtifactStored | ArtifactDeleted):
        place = place_of(ledger, event)
        if place is None:
            return Subject()
        is_shard = place.shard is not None and place.split is None
        return Subject(None, {place.dataset: ShardSet([place.shard or 0] if is_shard else [])})
    if (name := getattr(event, "dataset", None)) is None:
        return Subject(run)
    dataset = ledger.datasets.get(nfc(name)) or Dataset(nfc(name))
    in_pass, cursor = dataset.now, None
    if isinstance(event, CursorMoved):
        cursor = dataset.cursor
        rewound = event.to < cursor and not (event.wrap or event.auto)
        shards = span(event.to, cursor) if rewound else crossed(dataset, event)
    elif isinstance(event, CursorReset):
        in_pass, cursor = reset_range(ledger, dataset, event)
        shards = in_pass.passed & span(event.to, cursor)
    elif isinstance(event, DatasetDeclared):
        shards = ShardSet()
    else:
        shards = ShardSet(getattr(event, "shards", ()))
    return Subject(run, {dataset.name: shards}, cursor, in_pass.number)
