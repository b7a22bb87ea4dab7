"""Looking back: naming an event, listing events, and the state at any of them."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from time import sleep

from msgspec import Struct

from eventlog.cache.index import Entry, Index
from eventlog.errors import BadInput
from eventlog.events.codec import event_class
from eventlog.log.core import LogCore
from eventlog.shardset import span
from eventlog.state.checks import require_dataset, require_run
from eventlog.state.fold import fold
from eventlog.state.ledger import Ledger, SeqSet
from eventlog.text import shorten

Ref = int | str | datetime
"""A `seq`, an id prefix of 8 or more digits, `HEAD`, `HEAD~3` or a date."""

_BATCH = 2_000
_FOLLOW_SECONDS = 0.5


class Filter(Struct, frozen=True):
    """Which events to list. A type may hold `*`; dates go by an imported event's own time."""

    types: Sequence[str] = ()
    dataset: str | None = None
    run: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def candidates(self, index: Index) -> SeqSet:
        seqs = span(0, index.size)
        if self.types:
            seqs &= index.of_type(*(name for t in self.types for name in _types_like(index, t)))
        if self.dataset is not None:
            seqs &= index.of_dataset(require_dataset(index.folded, self.dataset, BadInput).name)
        if self.run is not None:
            seqs &= index.of_run(require_run(index.folded, self.run).name)
        return seqs

    def admits(self, entry: Entry) -> bool:
        if self.since is None and self.until is None:
            return True
        time = entry.happened
        return (self.since or time) <= time <= (self.until or time)


def _types_like(index: Index, pattern: str) -> list[str]:
    if "*" in pattern:
        return [name for name in index.type_names() if fnmatchcase(name, pattern)]
    if not pattern.startswith("x.") and not index.of_type(pattern):
        event_class(pattern)
    return [pattern]


def parse_time(time: str | datetime, *, end_of_day: bool = False) -> datetime:
    """An ISO date or time, in UTC unless it says otherwise."""
    if isinstance(time, str):
        try:
            parsed = datetime.fromisoformat(time)
        except ValueError:
            raise BadInput(
                f"{shorten(time, 40)!r} is not a date", "Write 2027-01-31 or 2027-01-31T14:00Z."
            ) from None
        is_day = end_of_day and len(time) <= 10
        time = parsed + timedelta(days=1, microseconds=-1) if is_day else parsed
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def resolve(index: Index, ref: Ref) -> int:
    """The `seq` that a reference names."""
    text = str(ref).strip()
    if match := re.fullmatch(r"(?i)HEAD(?:(~)([0-9]{0,15}))?", text):
        seq = index.size - 1 - int(match[2] or bool(match[1]))
    elif re.match(r"[0-9]{4}-[0-9]", text):
        found = index.last_by(parse_time(text, end_of_day=True))
        seq = -1 if found is None else found
    elif re.fullmatch(r"(?i)[0-9a-f]{8,64}", text) and (matches := index.with_id(text.lower())):
        if len(matches) > 1:
            raise BadInput(f"{text} starts the ids of events {matches}", "Give more digits.")
        seq = matches[0]
    elif match := re.fullmatch(r"#?([0-9]{1,15})", text):
        seq = int(match[1])
    else:
        seq = -1
    if not 0 <= seq < index.size:
        raise _no_event(text, index.size)
    return seq


def _no_event(text: str, size: int) -> BadInput:
    return BadInput(
        f"{shorten(text, 70)!r} names no event in this log",
        f"Give a number from 0 to {size - 1}, 8 or more digits of an id, HEAD, HEAD~3, "
        "or a date since the log was created.",
    )


def list_events(
    log: LogCore, wanted: Filter, *, newest_first: bool, limit: int | None, follow: bool
) -> Iterator[Entry]:
    """With `limit`, the newest so many. With `follow`, go on for ever with each new event."""
    size, seqs = log.query(lambda index: (index.size, wanted.candidates(index)))
    if limit is None:
        yield from _entries(log, seqs, wanted, newest_first)
    else:
        is_dated = wanted.since is not None or wanted.until is not None
        newest = _entries(log, seqs if is_dated or not limit else seqs[-limit:], wanted, True)
        entries = [entry for _, entry in zip(range(limit), newest, strict=False)]
        yield from entries if newest_first else reversed(entries)
    while follow:
        sleep(_FOLLOW_SECONDS)
        seen = span(0, size)
        size, seqs = log.query(lambda index: (index.size, wanted.candidates(index)))
        yield from _entries(log, seqs - seen, wanted, False)


def _entries(log: LogCore, seqs: SeqSet, wanted: Filter, newest_first: bool) -> Iterator[Entry]:
    starts = range(0, len(seqs), _BATCH)
    for start in reversed(starts) if newest_first else starts:
        entries = log.query(partial(_load, seqs[start : start + _BATCH]))
        yield from filter(wanted.admits, reversed(entries) if newest_first else entries)


def _load(seqs: SeqSet, index: Index) -> list[Entry]:
    return list(index.entries(seqs))


def replay(log: LogCore, at: Ref | None = None) -> Ledger:
    """Fold the store's own bytes from event 0, up to event `at`. The whole log is checked."""
    last = at if at is None or isinstance(at, int) else log.query(lambda index: resolve(index, at))

    def attempt() -> Ledger:
        ledger = Ledger()
        for stretch in log.follower.read_all(every_seal=False):
            wanted = None if last is None else max(0, last + 1 - stretch.before.size)
            fold(ledger, stretch.records[:wanted])
        if last is not None and (last < 0 or ledger.size <= last):
            raise _no_event(str(last), stretch.after.size)
        if last is None:
            log.warn_if_moved(ledger)
        return ledger

    with log.mutex:
        return log.follower.patiently(attempt)
