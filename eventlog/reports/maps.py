"""What a report says of each dataset: who has which shard, and how the cursor moved."""

from collections.abc import Iterator

from eventlog.audit.history import History
from eventlog.audit.standing import ever_passed, known_shards
from eventlog.events import CursorMoved, CursorReset
from eventlog.reports.document import DatasetFacts, Layer, Move, State
from eventlog.shardset import ShardSet, format_shards
from eventlog.state.ledger import Dataset, add_shards
from eventlog.state.weights import Use

_MOVES_SAMPLED = 400

_ByRun = dict[str, ShardSet]


def describe_datasets(
    history: History, names: list[str], uses: list[Use]
) -> dict[str, DatasetFacts]:
    trained: dict[tuple[str, bool], _ByRun] = {}
    for use in uses:
        add_shards(trained.setdefault((use.dataset, use.partial), {}), use.run, [use.shard])
    described = {}
    for name in names:
        dataset = history.ledger.datasets[name]
        whole, partial = trained.get((name, False), {}), trained.get((name, True), {})
        layers = list(_layers(history, dataset, whole, partial))
        described[name] = DatasetFacts(
            dataset.count,
            dataset.cursor,
            dataset.now.number,
            dataset.uri,
            layers,
            _moves(history, name),
        )
    return described


def _layers(history: History, dataset: Dataset, whole: _ByRun, partial: _ByRun) -> Iterator[Layer]:
    """Each shard is in the first layer that fits it. A shard that runs share goes to the first."""
    ledger = history.ledger
    left = known_shards(ledger, dataset).union(ShardSet(), *whole.values(), *partial.values())
    candidates: list[tuple[State, str | None, ShardSet]] = [
        *(("whole", run, shards) for run, shards in whole.items()),
        *(("partial", run, shards) for run, shards in partial.items()),
        ("held-out", None, dataset.held_out),
        ("claimed", None, dataset.claimed),
        ("elsewhere", None, dataset.ever_consumed()),
        ("passed", None, ever_passed(ledger, dataset)),
        ("not-ready", None, left - dataset.only_ready(left)),
        ("free", None, left),
    ]
    for state, run, shards in candidates:
        if found := shards & left:
            yield Layer(state, run, format_shards(found, None))
            left = left - found


def _moves(history: History, dataset: str) -> list[Move]:
    seqs = history.seqs(CursorMoved, CursorReset, dataset=dataset)
    every, moves = len(seqs) // _MOVES_SAMPLED + 1, []
    for position, entry in enumerate(history.load(seqs)):
        event, before = entry.data, entry.subject.cursor or 0
        if isinstance(event, CursorReset):
            moves.append(Move(entry.seq, before, event.to, "reset"))
        elif event.wrap:
            moves.append(Move(entry.seq, before, event.to, "wrap"))
        elif event.to < before:
            moves.append(Move(entry.seq, before, event.to, "rewind"))
        elif position % every == 0 or position == len(seqs) - 1:
            moves.append(Move(entry.seq, before, event.to, "move"))
    return moves
