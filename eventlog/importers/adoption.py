"""One import in progress: what the user asked for, what it has written, and what to tell them."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from eventlog.chain.lines import Imported
from eventlog.errors import BadInput, Refused
from eventlog.events import CursorMoved, CursorReset, DatasetDeclared, Event
from eventlog.importers.firsthand import FirstHand
from eventlog.shardset import ShardSet
from eventlog.state.checks import check_dataset_name
from eventlog.state.ledger import Dataset, Ledger, nfc
from eventlog.state.transaction import Transaction
from eventlog.text import count_of, printable

_MOST_WARNINGS = 10


class Options(Struct, frozen=True):
    datasets: Sequence[str] = ()
    oldest_first: bool = False
    rules: str | None = None
    prune: bool = False
    reason: str | None = None


class ImportResult(Struct, frozen=True):
    source: str
    kind: str
    """`registry`, `history`, `repository`, `cursor file` or `ready file`."""
    added: int
    types: dict[str, int]
    unknown_lines: int
    """History lines that no pattern knew, and that became notes."""
    reading: list[str]
    warnings: list[str]
    preview: bool

    def __str__(self) -> str:
        lines = [f"Read {self.source} as a {self.kind}", *(f"  {line}" for line in self.reading)]
        if not self.added:
            lines.append("Nothing new to add.")
        else:
            lines.append(
                f"{'Would add' if self.preview else 'Added'} {count_of(self.added, 'event')}"
            )
            lines += [f"  {count:>6,} {name}" for name, count in self.types.items()]
        lines += [f"warning: {warning}" for warning in self.warnings[:_MOST_WARNINGS]]
        if len(self.warnings) > _MOST_WARNINGS:
            lines.append(f"… and {len(self.warnings) - _MOST_WARNINGS:,} more; see `evlog audit`")
        return "\n".join(map(printable, lines))


class Adoption:
    def __init__(
        self, transaction: Transaction, first_hand: FirstHand, source: str, options: Options
    ) -> None:
        self.ledger: Ledger = transaction.ledger
        self.first_hand = first_hand
        self.options = options
        self.origin = Imported(source)
        """What the events being written were taken from."""
        self.meta: dict[str, Any] | None = None
        self.where = ""
        """Goes before each warning, such as `line 12: `."""
        self.reading: list[str] = []
        self.warnings: list[str] = []
        self.unknown_lines = 0
        self._transaction = transaction

    def write(self, event: Event) -> None:
        """Record a fact. One that breaks a rule is recorded too, and reported."""
        if self.meta and isinstance(event, CursorMoved | CursorReset):
            self._take_over_cursor(self.ledger.datasets[event.dataset])
        if objection := self._transaction.adopt(event, self.origin, self.meta):
            self.warn(f"{objection}; recorded as it happened")

    def _take_over_cursor(self, dataset: Dataset) -> None:
        if dataset.cursor_changed and (moves := self.first_hand.moves(dataset.name)):
            moves.clear()
            self.warn(
                f"the log has moved the cursor of {dataset.name} itself, to {dataset.cursor}, "
                "and this history goes on from there"
            )

    def with_first_hand(self, name: str, listed: ShardSet, written: datetime) -> ShardSet:
        """A ready file's list, with the log's word taken wherever it knows better."""
        if (dataset := self.ledger.datasets.get(name)) is None:
            return listed
        known = self.first_hand.readiness_known(name, written)
        return listed - known | known & (dataset.ready or ShardSet())

    def warn(self, message: str) -> None:
        self.warnings.append(self.where + message)

    def dataset(self, name: str, count: int | None = None) -> Dataset:
        """A dataset, declared first if it is new or has grown."""
        name = nfc(name)
        known = self.ledger.datasets.get(name)
        check_dataset_name(self.ledger, name)
        if known is None or (count is not None and count > (known.count or 0)):
            self.write(DatasetDeclared(name, count))
        if name not in self.ledger.datasets:
            raise BadInput("a dataset's name looks like a secret", "Rename it.")
        return self.ledger.datasets[name]

    def reason_to_prune(self, lacking: str, source: str) -> str:
        """The user's reason for adopting a removal, which is refused without one."""
        if not self.options.prune or self.options.reason is None:
            raise Refused(
                f"{source} lacks {lacking}, so nothing was imported",
                "If it is an old copy, you do not need it. "
                "If the removal is meant, add --prune --reason TEXT.",
            )
        return self.options.reason

    def result(self, source: str, kind: str, preview: bool) -> ImportResult:
        types = Counter(record.type for record in self._transaction.writer.records)
        return ImportResult(
            source,
            kind,
            types.total(),
            dict(types.most_common()),
            self.unknown_lines,
            self.reading,
            self.warnings,
            preview,
        )
