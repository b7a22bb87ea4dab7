"""What the log recorded first-hand.

People commit and copy the state files that evlog writes. Read back, such a file only echoes an
earlier state, and must not undo what has happened since.
"""

from collections.abc import Iterator

from eventlog.cache.index import Entry, Index
from eventlog.importers.overlap import is_from_history
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state.ledger import HOLDOUT, SeqSet

_LISTING = ("shards.planned", "shards.claimed", "shards.consumed")
_READINESS = ("shards.ready", "shards.unready", "artifact.deleted")


class FirstHand:
    def __init__(self, log: LogCore) -> None:
        self._log = log
        self._cursors: dict[str, set[int]] = {}
        self._readiness: dict[str, ShardSet] = {}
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

    def readiness_known(self, dataset: str) -> ShardSet:
        """The shards that were made ready or unready other than by a history."""

        def look(index: Index) -> ShardSet:
            entries = index.entries(_of(index, dataset, index.of_type(*_READINESS)))
            return _shards((entry for entry in entries if not is_from_history(entry)), dataset)

        if dataset not in self._readiness:
            self._readiness[dataset] = self._log.query(look)
        return self._readiness[dataset]

    def cursors(self, dataset: str) -> set[int]:
        """Where the cursor has stood since a history last moved it."""

        def look(index: Index) -> set[int]:
            seqs, found = _of(index, dataset, index.of_type("cursor.moved", "cursor.reset")), set()
            for entry in index.entries(reversed(seqs.to_array())):
                if is_from_history(entry):
                    break
                found.add(entry.data.to)
            return found

        if dataset not in self._cursors:
            self._cursors[dataset] = self._log.query(look)
        return self._cursors[dataset]

    def cursor_moved_by_history(self, dataset: str) -> None:
        self._cursors[dataset] = set()


def _of(index: Index, dataset: str, seqs: SeqSet) -> SeqSet:
    return seqs & index.of_dataset(dataset)


def _shards(entries: Iterator[Entry], dataset: str) -> ShardSet:
    return ShardSet.union(ShardSet(), *(entry.subject.shards[dataset] for entry in entries))
