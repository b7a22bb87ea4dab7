"""One commit in the making: each event is checked, chained and folded before the next."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from msgspec import structs

from eventlog.chain.lines import Imported
from eventlog.chain.writer import CommitWriter, TooLong
from eventlog.errors import BadInput, Refused
from eventlog.events import (
    CursorMoved,
    Custom,
    Event,
    KeyRevoked,
    ShardsConsumed,
    ShardsReady,
    ShardsReleased,
)
from eventlog.events.codec import AnyEvent, validate, validate_origin
from eventlog.state.checks import require_reason
from eventlog.state.cursor import resting_place
from eventlog.state.fold import RULES, fold, rule
from eventlog.state.ledger import Dataset, Ledger

_SHARDS_AN_EVENT = 4_000
_MAY_MOVE_CURSOR = {ShardsConsumed, ShardsReleased, ShardsReady}


@rule(KeyRevoked)
def _may_revoke(ledger: Ledger, event: KeyRevoked) -> None:
    require_reason(event.reason, "revoking a key")


class Transaction:
    """Given to the function that `Log.transact` calls. `ledger` follows each event written."""

    def __init__(self, ledger: Ledger, writer: CommitWriter) -> None:
        self.ledger = ledger
        self.writer = writer
        self._unsettled: dict[str, None] = {}

    @property
    def time(self) -> datetime:
        return self.writer.time

    def add(self, *events: AnyEvent) -> None:
        """Write events as a user would append them: by the rules."""
        self.add_valid(validate(events))

    def add_valid(self, events: Sequence[AnyEvent]) -> None:
        """`add`, for events that came from `validate`."""
        ledger, write = self.ledger, self._write
        for position, event in enumerate(events):
            if type(event) is Custom:
                write(event.type, event.data)
                continue
            try:
                if event.WRITTEN_BY is not None:
                    raise Refused(
                        f"{event.TYPE} events cannot be appended by hand",
                        f"`{event.WRITTEN_BY}` writes them.",
                    )
                if check := RULES.get(type(event)):
                    event = check(ledger, event) or event
                write(event.TYPE, event)
            except (BadInput, Refused) as error:
                if len(events) > 1:
                    error.message = f"event {position + 1} of {len(events)}: {error.message}"
                raise
            if type(event) in _MAY_MOVE_CURSOR:
                self._note_for_cursor(event)

    def record(self, *events: Event) -> None:
        """Write events whose rules the caller has applied itself."""
        for event in validate(events):
            assert isinstance(event, Event)
            self._write(event.TYPE, event)

    def adopt(self, event: Event, origin: Imported, meta: dict[str, Any] | None) -> str | None:
        """Write an imported fact, even against a rule. Returns the rule's objection, if any."""
        [valid] = validate([structs.replace(event, meta=meta)], captured=True)
        assert isinstance(valid, Event)
        objection = None
        if check := RULES.get(type(valid)):
            try:
                valid = check(self.ledger, valid) or valid
            except Refused as error:
                objection = error.message
        self._write(valid.TYPE, valid, validate_origin(origin))
        return objection

    def settle_cursor(self, dataset: Dataset, *, only_back: bool = False) -> None:
        """Put the cursor on the lowest shard that is still to be trained."""
        to = resting_place(dataset)
        if to < dataset.cursor or (to > dataset.cursor and not only_back):
            self._write(CursorMoved.TYPE, CursorMoved(dataset.name, to, auto=True))

    def finish(self) -> None:
        """Keep the cursors that are in use in step with what users appended."""
        for name in self._unsettled:
            if (dataset := self.ledger.datasets[name]).cursor_changed:
                self.settle_cursor(dataset)

    def _note_for_cursor(self, event: Any) -> None:
        """Ready shards matter only when they are still to be trained, behind the cursor."""
        dataset = self.ledger.datasets[event.dataset]
        if not isinstance(event, ShardsReady) or (
            min(event.shards, default=dataset.cursor) < dataset.cursor
            and resting_place(dataset) < dataset.cursor
        ):
            self._unsettled[dataset.name] = None

    def _write(self, type_name: str, data: object, origin: Imported | None = None) -> None:
        try:
            record = self.writer.add(type_name, data, origin)
        except TooLong:
            parts = _split(data)
            if not parts:
                raise
            for part in parts:
                self._write(type_name, part, origin)
        else:
            fold(self.ledger, (record,))


def _split(data: object) -> Iterable[Event]:
    """An event as several with fewer shards each, or nothing if that cannot help."""
    shards = getattr(data, "shards", None)
    if not isinstance(data, Event) or not isinstance(shards, list) or len(shards) < 100:
        return ()
    share = min(_SHARDS_AN_EVENT, (len(shards) + 1) // 2)
    return [
        structs.replace(data, shards=shards[i : i + share]) for i in range(0, len(shards), share)
    ]
