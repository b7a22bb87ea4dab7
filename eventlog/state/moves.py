"""Moving a log to another store, after which the old one takes no more writes."""

from eventlog.chain.lines import Record
from eventlog.errors import StoreError
from eventlog.events import LogMoved
from eventlog.state.fold import effect
from eventlog.state.ledger import Ledger
from eventlog.text import quoted


@effect(LogMoved)
def _move(ledger: Ledger, event: LogMoved, record: Record) -> None:
    ledger.moved_to = None if event.arrived else event.to


def moved_away(url: str) -> StoreError:
    return StoreError(
        f"this log has moved to {url}, and writing here would fork it",
        f"In a workspace, follow it with: evlog push {quoted(url)} --switch\n"
        "Elsewhere, give that address to --log or EVLOG_LOG.",
    )
