"""What the log recorded first-hand.

People commit and copy the state files that evlog writes. Read back, such a file only echoes an
earlier state, and must not undo what has happened since.
"""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile

from eventlog.cache.index import Entry, Index
from eventlog.importers.overlap import is_from_history
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state.ledger import HOLDOUT, SeqSet

_LISTING = ("shards.planned", "shards.claimed", "shards.consumed")
_TAKING_BACK = ("claim.failed", "shards.returned", "shards.released")
_READINESS = ("shards.ready", "shards.unready", "artifact.deleted")


class FirstHand:
    def __init__(self, log: LogCore) -> None:
        self._log = log
        self._moves: dict[str, list[tuple[datetime, int]]] = {}
        self._loaded: dict[tuple[str, tuple[str, ...]], list[Entry]] = {}
        self._listed: dict[tuple[str, str], ShardSet] = {}

    def once_listed(self, dataset: str, run: str) -> ShardSet:
        """The shards that the log itself ever put in this slot of the registry."""

        def look(index: Index) -> ShardSet:
            if run == HOLDOUT:
                seqs = index.of_type("shards.held_out")
            else:
                seqs = index.of_type(*_LISTING) & index.of_run(run)
            return _shards(index.entries(_of(index, dataset, seqs) - index.imported()), dataset)

        if (dataset, run) not in self._listed:
            self._listed[dataset, run] = self._log.query(look)
        return self._listed[dataset, run]

    def taken_back_since(self, dataset: str, written: datetime) -> ShardSet:
        entries = self._entries(dataset, _TAKING_BACK)
        return _shards((each for each in entries if each.time > written), dataset)

    def readiness_known(self, dataset: str, written: datetime) -> ShardSet:
        """The shards on which the log knows better than a ready file that was written then.

        Those are the ones that it took off the list itself, or has made ready since.
        """

        entries = (each for each in self._entries(dataset, _READINESS) if not each.imported)
        return _shards(
            (e for e in entries if e.type != "shards.ready" or e.time > written), dataset
        )

    def is_echo(self, dataset: str, cursor: int, written: datetime) -> bool:
        """Whether the log's own cursor stood there when a file was written. Ask in order of time.

        Git gives times in whole seconds, so a move within the next second counts too.
        """
        moves = self.moves(dataset)
        first = max(bisect_right(moves, written, key=lambda move: move[0]) - 1, 0)
        last = bisect_right(moves, written + timedelta(seconds=1), key=lambda move: move[0])
        for at in range(first, last):
            if moves[at][1] == cursor:
                del moves[:at]
                return True
        return False

    def moves(self, dataset: str) -> list[tuple[datetime, int]]:
        """When the cursor went where, since a history last moved it."""

        def look(index: Index) -> list[tuple[datetime, int]]:
            seqs = _of(index, dataset, index.of_type("cursor.moved", "cursor.reset"))
            entries = index.entries(reversed(seqs.to_array()))
            own = takewhile(lambda entry: not is_from_history(entry), entries)
            return [(entry.time, entry.data.to) for entry in own][::-1]

        if dataset not in self._moves:
            self._moves[dataset] = self._log.query(look)
        return self._moves[dataset]

    def _entries(self, dataset: str, types: tuple[str, ...]) -> list[Entry]:
        if (dataset, types) not in self._loaded:
            self._loaded[dataset, types] = self._log.query(
                lambda index: list(index.entries(_of(index, dataset, index.of_type(*types))))
            )
        return self._loaded[dataset, types]


def _of(index: Index, dataset: str, seqs: SeqSet) -> SeqSet:
    return seqs & index.of_dataset(dataset)


def _shards(entries: Iterator[Entry], dataset: str) -> ShardSet:
    return ShardSet.union(ShardSet(), *(entry.subject.shards[dataset] for entry in entries))
