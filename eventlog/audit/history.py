"""A log as it stood at one seal: what audits, reports and tables are computed from."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from eventlog.cache.index import Entry, Index
from eventlog.chain.keyring import KEY_TYPES, Keyring
from eventlog.chain.seal import Seal
from eventlog.events import Event
from eventlog.host.feedback import Progress
from eventlog.shardset import ShardSet, span
from eventlog.state.ledger import Ledger, SeqSet
from eventlog.state.weights import Use, Weights, uses_in


class History:
    """Valid only inside the `Log.query` that gave `index`. An earlier `ledger` hides the rest."""

    def __init__(self, index: Index, ledger: Ledger | None = None) -> None:
        self.index = index
        self.ledger = ledger or index.ledger
        self.size = self.ledger.size

    def seqs(
        self, *types: type[Event], dataset: str | None = None, run: str | None = None
    ) -> SeqSet:
        """The events of these types or, with none, of any."""
        seqs = span(0, self.size)
        if types:
            seqs &= self.index.of_type(*(each.TYPE for each in types))
        if dataset is not None:
            seqs &= self.index.of_dataset(dataset)
        if run is not None:
            seqs &= self.index.of_run(run)
        return seqs

    def entries(
        self, *types: type[Event], dataset: str | None = None, run: str | None = None
    ) -> Iterator[Entry]:
        """Those events, oldest first."""
        return self.load(self.seqs(*types, dataset=dataset, run=run))

    def load(self, seqs: SeqSet) -> Iterator[Entry]:
        with Progress("Looking through events", len(seqs)) as progress:
            for entry in self.index.entries(seqs):
                yield entry
                progress.advance()

    @cached_property
    def seal(self) -> Seal:
        return self.index.seal_of(self.size - 1)

    @cached_property
    def uses(self) -> list[Use]:
        """Every use of a shard that no rollback or release took back, oldest first."""
        uses: list[Use] = []
        with Progress("Looking through runs", len(self.ledger.runs)) as progress:
            for run in self.ledger.runs.values():
                uses += uses_in(self.ledger, Weights(run, None, run.tip), own=True)
                progress.advance()
        return sorted(uses, key=lambda use: use.seq)


def keyring_of(index: Index) -> Keyring:
    keyring = Keyring()
    for entry in index.entries(index.of_type(*KEY_TYPES)):
        keyring = keyring.after(entry.line)
    return keyring


def shards_in(entry: Entry, dataset: str) -> ShardSet:
    """The shards of one dataset that an event is about."""
    return entry.subject.shards.get(dataset) or ShardSet()


def time_of(entry: Entry) -> datetime | None:
    """When it happened. The time of an import says nothing about the facts in it."""
    happened = entry.happened
    return None if entry.imported and happened == entry.time else happened
