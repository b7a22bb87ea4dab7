"""Moving a log to another store, after which the old one takes no more writes."""

from eventlog.chain.lines import Record
from eventlog.events import LogMoved
from eventlog.state.fold import effect
from eventlog.state.ledger import Ledger


@effect(LogMoved)
def _move(ledger: Ledger, event: LogMoved, record: Record) -> None:
    ledger.home, ledger.is_leaving = event.to, not event.arrived
    if event.arrived:
        ledger.stores_left.discard(event.at)
    else:
        ledger.stores_left.add(event.at)


def moved_to(ledger: Ledger, location: str | None) -> str | None:
    """Where the log went, if this copy ends at its leaving or lies in a store that it left."""
    return ledger.home if ledger.is_leaving or location in ledger.stores_left else None
