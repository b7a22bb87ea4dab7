"""How checks are declared, and how what they see becomes findings with lasting ids."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from eventlog.audit.history import History
from eventlog.cache.index import Entry
from eventlog.chain.lines import Record
from eventlog.events import FindingAcknowledged
from eventlog.events.base import Shard
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet, format_shards
from eventlog.text import quoted

Severity = Literal["error", "warning", "info"]
SEVERITIES = ("error", "warning", "info")

_MOST_EVENTS = 200


class Occurrence(Struct, frozen=True, kw_only=True, gc=False):
    """One thing that a check saw. Those with the same `dataset` and `topic` make one finding.

    The finding takes its words from the newest of its gravest occurrences. They are templates:
    `{shards}` is all of the finding's shards, `{dataset}` and `{numbers}` are the same as a
    command needs them, and any other text of the user's goes in `facts`.
    """

    severity: Severity
    message: str
    advice: str
    facts: dict[str, object] = {}
    dataset: str | None = None
    topic: str = ""
    shards: Iterable[int] = ()
    events: Sequence[int] = ()
    since: int | None = None
    """The event that brought it about, if not its last. Only a later acknowledgement covers it."""

    @property
    def seq(self) -> int:
        return max(self.events, default=0) if self.since is None else self.since


class Acknowledgement(Struct, frozen=True):
    seq: int
    signer: str
    time: datetime
    reason: str
    audited: int
    """The log's size when its signer saw the finding. Nothing later is covered."""


def acknowledgement_in(event: Entry | Record) -> Acknowledgement:
    audited = min(event.data.audited, event.seq)
    return Acknowledgement(event.seq, event.signer, event.time, event.data.reason, audited)


class Finding(Struct, frozen=True):
    id: str
    code: str
    severity: Severity
    dataset: str | None
    shards: list[Shard]
    events: list[int]
    """The newest two hundred, of `event_count`."""
    event_count: int
    message: str
    advice: str
    acknowledged: Acknowledgement | None

    @property
    def is_open(self) -> bool:
        """Whether it fails the audit."""
        return self.severity != "info" and self.acknowledged is None


class Here(Struct, frozen=True):
    """What only this machine, at this moment, can tell."""

    log: LogCore
    now: datetime
    hash_all: bool


LogCheck = Callable[[History], Iterable[Occurrence]]
LocalCheck = Callable[[History, Here], Iterable[Occurrence]]
C = TypeVar("C")

LOG_CHECKS: list[tuple[str, LogCheck]] = []
LOCAL_CHECKS: list[tuple[str, LocalCheck]] = []


def check(code: str) -> Callable[[LogCheck], LogCheck]:
    """Declare a check that reads the log alone."""
    return _registering(LOG_CHECKS, code)


def local_check(code: str) -> Callable[[LocalCheck], LocalCheck]:
    """Declare a check that reads the clock or the disk, and so stays out of reports."""
    return _registering(LOCAL_CHECKS, code)


def _registering(checks: list[tuple[str, C]], code: str) -> Callable[[C], C]:
    def register(function: C) -> C:
        checks.append((code, function))
        return function

    return register


def gather(history: History, seen: Iterable[tuple[str, Iterable[Occurrence]]]) -> list[Finding]:
    """Group what each code's checks saw. The gravest come first, and then the oldest."""
    acknowledgements: dict[str, Acknowledgement] = {}
    for entry in history.entries(FindingAcknowledged):
        acknowledgements.setdefault(entry.data.finding, acknowledgement_in(entry))
    groups: dict[tuple[str, str | None, str], list[Occurrence]] = {}
    for code, occurrences in seen:
        for each in occurrences:
            groups.setdefault((code, each.dataset, each.topic), []).append(each)
    findings = [
        finding for key, group in groups.items() for finding in _split(key, group, acknowledgements)
    ]
    return sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), f.events[:1], f.id))


def _split(
    key: tuple[str, str | None, str],
    group: list[Occurrence],
    acknowledgements: dict[str, Acknowledgement],
) -> Iterator[Finding]:
    """An id names a group and its last acknowledgement, so only acknowledging changes it."""
    group = sorted(group, key=lambda each: each.seq, reverse=True)
    after = 0
    while group:
        finding_id = sha256(msgspec.json.encode([*key, after])).hexdigest()[:10]
        acknowledged = acknowledgements.get(finding_id)
        if acknowledged is not None and acknowledged.seq <= after:
            acknowledged = None
        covered = []
        while group and (acknowledged is None or group[-1].seq < acknowledged.audited):
            covered.append(group.pop())
        if covered:
            yield _finding(finding_id, key[0], covered, acknowledged)
        after = acknowledged.seq if acknowledged else after


def _finding(
    finding_id: str, code: str, group: list[Occurrence], acknowledged: Acknowledgement | None
) -> Finding:
    """What has been put right is left out while anything graver stands."""
    newest = min(reversed(group), key=lambda each: SEVERITIES.index(each.severity))
    shards, events = ShardSet(), ShardSet()
    for each in group:
        if each.severity == newest.severity:
            shards |= ShardSet(each.shards)
            events.update(each.events)
    facts = {
        "shards": f"{newest.dataset}/{format_shards(shards) or 'none'}",
        "numbers": _short(shards),
        "dataset": quoted(newest.dataset or ""),
        **newest.facts,
    }
    return Finding(
        finding_id,
        code,
        newest.severity,
        newest.dataset,
        list(shards),
        list(events)[-_MOST_EVENTS:],
        len(events),
        newest.message.format_map(facts),
        newest.advice.format_map(facts),
        acknowledged,
    )


def _short(shards: ShardSet) -> str:
    """For a command to copy: all of the ranges, or a word that must be filled in."""
    text = format_shards(shards)
    return "SHARDS" if "…" in text else text
