"""The fold, and the tables in which each event type registers its effect and its rule."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from eventlog.chain.lines import Record, Unreadable
from eventlog.errors import NewerLog
from eventlog.events import Event
from eventlog.state.ledger import Ledger

E = TypeVar("E", bound=Event)

Effect = Callable[[Ledger, E, Record], None]
"""Changes the ledger. It never judges, so no change of rule can change an old log's state."""

Rule = Callable[[Ledger, E], E | None]
"""Raises if a user may not append the event now. It may return the event with what it decided."""

EFFECTS: dict[type, Effect[Any]] = {}
RULES: dict[type, Rule[Any]] = {}


def effect(event_type: type[E]) -> Callable[[Effect[E]], Effect[E]]:
    return lambda function: EFFECTS.setdefault(event_type, function)


def rule(event_type: type[E]) -> Callable[[Rule[E]], Rule[E]]:
    return lambda function: RULES.setdefault(event_type, function)


def fold(ledger: Ledger, records: Iterable[Record]) -> None:
    for record in records:
        data = record.data
        if apply := EFFECTS.get(type(data)):
            apply(ledger, data, record)
        if record.idempotency is not None:
            ledger.requests[record.idempotency.key] = (record.idempotency.request, record.seq)
        ledger.size += 1


def refuse_unreadable(seq: int, data: Unreadable) -> NoReturn:
    """Stop at an event that this release cannot read: skipping it could hand out a used shard."""
    raise NewerLog(
        f"event {seq} was written by a newer evlog: {data.why}",
        "Upgrade evlog. Until then `evlog verify`, `log` and `export` still work.",
    )


EFFECTS[Unreadable] = lambda ledger, data, record: refuse_unreadable(record.seq, data)
