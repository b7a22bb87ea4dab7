"""Checking every event and seal of a log."""

import re
from collections.abc import Callable

from msgspec import Struct

from eventlog.chain.head import Head, Stretch
from eventlog.chain.keys import PublicKey
from eventlog.chain.lines import Unreadable
from eventlog.chain.seal import Seal
from eventlog.errors import CheckFailed, DamagedLog, WrongHistory
from eventlog.host.keystore import read_public_key
from eventlog.log.core import LogCore
from eventlog.log.follower import NoLog
from eventlog.log.memory import departs


class Verification(Struct, frozen=True):
    """A log that passed. `checks` says what was checked, and `notes` what was not."""

    identity: str
    size: int
    commits: int
    head: str
    signers: list[str]
    checks: list[str]
    notes: list[str]


def verify(log: LogCore, trust: str | None, head_note: str | None, accept: bool) -> Verification:
    anchor = _parse_trust(trust) if trust is not None else None
    earlier = Seal.parse(head_note) if head_note is not None else None
    commits, unreadable = 0, None

    def watch(stretch: Stretch) -> None:
        nonlocal commits, unreadable
        if not stretch.before.size:
            commits = 0
            if anchor is not None:
                _check_trust(stretch.after, anchor)
        if earlier is not None and (
            not earlier.is_of(stretch.after.identity) or departs(stretch, earlier)
        ):
            raise _departure("is not the log that --head sealed", earlier, stretch.after)
        commits += len(stretch.seals)
        if unreadable is None:
            unreadable = next((r.seq for r in stretch.records if type(r.data) is Unreadable), None)

    with log.mutex:
        follower = log.follower
        is_remembered = bool(follower.memory.here())
        head = check_all(log, watch, adopt=accept)
        checks, notes = ["the hash chain, every signer and every seal"], []
        if earlier is not None:
            _check_earlier(head, earlier)
            checks.append(f"it extends the given seal of {earlier.size} events")
        if anchor is not None:
            checks.append("it is the log that --trust names")
        elif not (is_remembered or follower.identity):
            notes.append("whose log this is was not checked: pass --trust")
        if accept:
            adopt(log, head)
            notes.append("this is now the history that you remember")
        elif is_remembered:
            checks.append("it extends the newest seal that you have seen here")
        elif earlier is None:
            notes.append("a cut tail cannot be seen without an earlier seal: pass --head")
        if newer := follower.newer_elsewhere:
            notes.append(f"this is an older copy: you have seen {newer.size} events of this log")
        if unreadable is not None:
            notes.append(f"event {unreadable} was written by a newer evlog, so replay will stop")
    signers = list(head.keyring.members)
    return Verification(head.identity, head.size, commits, head.note, signers, checks, notes)


def check_all(log: LogCore, watch: Callable[[Stretch], None], *, adopt: bool = False) -> Head:
    """Check every seal, showing each stretch to `watch`. After an outage it starts again at 0."""

    def attempt() -> Head:
        head = Head()
        for stretch in log.follower.read_all(every_seal=True, adopt=adopt):
            watch(stretch)
            head = stretch.after
        return head

    with log.mutex:
        try:
            return log.follower.patiently(attempt)
        except NoLog:
            if log.follower.store.location is None or log.follower.identity:
                hint = "Get a copy from a mirror or an export: `evlog restore SOURCE [--to URL]`."
                raise DamagedLog("the log is damaged at event 0: it is empty", hint, 0) from None
            raise


def adopt(log: LogCore, head: Head) -> None:
    """Make `head` the remembered history, even if that goes back."""
    log.follower.drop_cache(head.identity, everywhere=True)
    log.follower.memory.remember(head, here_afresh=True, log_afresh=True)
    if log.workspace is not None:
        log.workspace.point_at(head.identity, log.workspace.settings.store)
        log.follower.identity = head.identity
    if (tracker := log.tracker()) is not None and tracker.written_at() is not None:
        with tracker.lock():
            tracker.mark_written(0)


def _parse_trust(text: str) -> str | PublicKey:
    identity = text.strip().lower().removeprefix("evlog/")
    return identity if re.fullmatch("[0-9a-f]{64}", identity) else read_public_key(text)


def _check_trust(head: Head, anchor: str | PublicKey) -> None:
    founder = next(iter(head.keyring.members.values())).key
    if anchor not in (head.identity, PublicKey(getattr(anchor, "name", ""), founder.raw)):
        raise CheckFailed(
            f"this is not the log that --trust names: its identity is {head.identity}, "
            f"and event 0 was signed by {founder}",
            "Do not rely on it. --trust takes the log's identity, or event 0's public key.",
        )


def _check_earlier(head: Head, earlier: Seal) -> None:
    if earlier.size > head.size:
        raise _departure(f"was cut: event {head.size} and all after it are missing", earlier, head)
    member = head.keyring.members.get(earlier.signer)
    if member is None or not earlier.is_by(member.key):
        raise CheckFailed("the seal given to --head was not signed by a key of this log")


def _departure(why: str, earlier: Seal, head: Head) -> WrongHistory:
    found = Seal.parse(head.note) if head.note else "no seal"
    return WrongHistory(
        f"this log {why}", f"  expected: {earlier}\n  found:    {found}\nGet a whole copy."
    )
