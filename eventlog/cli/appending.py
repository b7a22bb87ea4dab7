"""The body of `evlog append`. It loads without typer."""

import os
from collections.abc import Sequence
from functools import partial

import eventlog
from eventlog.cli.output import say, say_json, tell
from eventlog.events import TYPES, CursorMoved, ShardsHeldOut, ShardsUnready
from eventlog.events.codec import AnyEvent, summary_of
from eventlog.events.fields import parse_fields
from eventlog.state.ledger import Ledger, nfc
from eventlog.text import count_of, quoted, shorten

_MOST_LISTED = 5
_MAY_STRAND_CURSOR = (CursorMoved, ShardsHeldOut, ShardsUnready)


def append_words(
    words: Sequence[str],
    where: str | None = None,
    idempotency_key: str | None = None,
    expect_size: int | None = None,
    as_json: bool = False,
) -> None:
    events = _events_in(words)
    with eventlog.open(where) as log:
        receipt = log.append(*events, idempotency_key=idempotency_key, expect_size=expect_size)
        for name in {e.dataset for e in events if isinstance(e, _MAY_STRAND_CURSOR)}:
            tell(*log.peek(partial(_cursor_warnings, name=name)) or ())
    if receipt.repeated:
        tell("This request was written before. Nothing was added.")
    if as_json:
        ids = receipt.ids
        say_json({"seq": receipt.seq, "id": ids[0], "size": receipt.size, "ids": ids})
    elif len(receipt.events) > _MOST_LISTED:
        say(f"[{receipt.seq}-{receipt.size - 1}] {count_of(len(receipt.events), 'event')}")
    else:
        for event, event_id in zip(receipt.events, receipt.ids, strict=True):
            say(f"[{event.seq} {event_id[:8]}] {shorten(summary_of(event.data), 200)}")


def _cursor_warnings(ledger: Ledger, name: str) -> list[str]:
    """A script that follows the cursor file sees neither holdouts nor quarantine."""
    dataset = ledger.datasets[nfc(name)]
    at = dataset.cursor
    if not dataset.cursor_changed or not (at in dataset.held_out or at in dataset.unready):
        return []
    why = "held out" if at in dataset.held_out else "not ready"
    return [
        f"warning: the cursor stands on {name}/{at}, which is {why}. To move it on:",
        f"  evlog append cursor.moved dataset={quoted(name)} to={at + 1}",
    ]


def _events_in(words: Sequence[str]) -> list[AnyEvent]:
    first, *fields = words
    looks_like_file = first == "-" or "/" in first or first.endswith((".json", ".jsonl"))
    if fields or first in TYPES or not (looks_like_file or os.path.exists(first)):
        return [parse_fields(first, fields)]
    from eventlog.importers.eventfile import read_events

    return read_events(first)
