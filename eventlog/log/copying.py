"""Moving a log between stores, with the same ids and seals: export, push, clone and restore."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import IO

from msgspec import Struct

from eventlog.chain.head import Commit, Head, Stretch
from eventlog.chain.reader import authenticate
from eventlog.chain.seal import SEAL_START, Seal
from eventlog.errors import BadInput, DamagedLog, EvlogError, Refused, WrongHistory
from eventlog.events.codec import decode_data
from eventlog.host.feedback import Progress, notice
from eventlog.log.backoff import Backoff
from eventlog.log.core import LogCore
from eventlog.log.follower import Follower
from eventlog.log.verifying import check_all
from eventlog.stores import Conflict, Store, Unavailable, is_url, open_store
from eventlog.workspace import Workspace

_IN_MEMORY_BYTES = 16 << 20
_BATCH_BYTES = 4 << 20


class Copied(Struct, frozen=True):
    """`url` now holds `size` events of this log, of which `added` are new there."""

    identity: str
    url: str
    size: int
    added: int


def export(log: LogCore, out: IO[bytes]) -> int:
    """Write the export, but nothing unless all of it verifies. Returns its number of events."""
    with _verified(log) as (head, spool):
        copyfileobj(spool, out)
    return head.size


def salvage(log: LogCore, out: IO[bytes]) -> int:
    """Write the commits before the first damaged one. Returns their number of events.

    A store's originals come first, and its packs may go on where those are damaged.
    """
    store, head, complaints = log.follower.store, Head(), dict[str, None]()
    with log.mutex:
        for source in (store.originals, lambda: nullcontext(store.read(Head()))):
            with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
                with _noting_damage(complaints), source() as stored:
                    spool.writelines(stored)
                spool.seek(0)
                with _noting_damage(complaints):
                    for commit in (each for each in _commits(spool) if each.size > head.size):
                        pieces = [commit.events, commit.seal]
                        *_, stretch = authenticate(pieces, head, decode_data, every_seal=True)
                        out.writelines(pieces)
                        head = stretch.after
            if not complaints:
                break
    for complaint in complaints:
        notice(complaint)
    if not head.size:
        raise DamagedLog("nothing can be saved: the first commit is damaged", seq=0)
    return head.size


@contextmanager
def _noting_damage(complaints: dict[str, None]) -> Iterator[None]:
    try:
        yield
    except DamagedLog as error:
        complaints[error.message] = None


def store_at(target: str) -> Store:
    is_workspace = not is_url(target) and Workspace(target).exists()
    return Workspace(target).open_store() if is_workspace else open_store(target)


def push(log: LogCore, store: Store) -> Copied:
    """Bring another store up to date. It must hold nothing, or the start of this log."""
    with _verified(log) as (head, spool):
        return _fill(store, head, spool)


def clone(source: LogCore, folder: str, url: str | None) -> Workspace:
    """Make `folder` a workspace with its own copy: inside it, or at `url`."""
    workspace = Workspace(folder)
    with _verified(source) as (head, spool):
        if workspace.exists():
            path = workspace.store_path()
            if workspace.settings.log != head.identity or path is None or os.path.exists(path):
                raise BadInput(
                    f"{workspace.root} is a workspace already",
                    "Clone into another folder. `evlog push` updates an existing copy.",
                )
        _install(workspace, url, head, spool)
    return workspace


def restore(workspace: Workspace, source: LogCore, url: str | None, accept: bool) -> Copied:
    """Give a workspace a good copy of its log. What it had is kept, as evidence."""
    path = workspace.store_path()
    if path is None and url is None:
        raise BadInput(
            "evlog never rewrites a shared store",
            "Restore to a new one with --to URL. The damaged one stays as it is.",
        )
    with _verified(source, adopt=accept) as (head, spool):
        if head.identity != workspace.settings.log:
            raise WrongHistory(
                f"that is log {head.identity[:12]}, and this workspace's is "
                f"{workspace.settings.log[:12]}",
                "Restore from a copy of the same log.",
            )
        if not accept and (newer := source.follower.newer_elsewhere):
            raise Refused(
                f"that copy ends at {head.size} events, and you have seen {newer.size}",
                "Look for a newer copy. To give up the events after it, add --accept.",
            )
        if path is not None and url is None:
            _set_aside(path)
        return _install(workspace, url, head, spool, accept)


def _install(
    workspace: Workspace, url: str | None, head: Head, spool: IO[bytes], accept: bool = False
) -> Copied:
    workspace.prepare()
    name = workspace.own_store_name()
    store = open_store(url or os.path.join(workspace.folder, name))
    copied = _fill(store, head, spool, afresh=True, accept=accept)
    workspace.point_at(head.identity, store.url if url else name)
    return copied


def _set_aside(path: str) -> None:
    aside = f"{path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    for suffix in ("-wal", "-shm", ""):
        if os.path.exists(path + suffix):
            os.rename(path + suffix, aside + suffix)
            if not suffix:
                notice(f"the old store is kept as {aside}")


@contextmanager
def _verified(log: LogCore, adopt: bool = False) -> Iterator[tuple[Head, IO[bytes]]]:
    """A log's head, and a private copy of the very bytes that were checked."""
    with SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:

        def keep(stretch: Stretch) -> None:
            if not stretch.before.size:
                spool.seek(0)
                spool.truncate()
            spool.write(stretch.as_export())

        head = check_all(log, keep, adopt=adopt)
        spool.seek(0)
        yield head, spool


def _fill(
    store: Store, head: Head, spool: IO[bytes], *, afresh: bool = False, accept: bool = False
) -> Copied:
    with closing(Follower(store)) as follower, Progress("Copying events", head.size) as progress:
        follower.patiently(store.create)
        backoff, had = Backoff(has_answered=True), None
        while True:
            try:
                size = _shared_start(store, head, spool)
                had = size if had is None else had
                if afresh:
                    follower.memory.forget_here()
                    follower.drop_cache(head.identity, everywhere=accept)
                for batch in _batches(_commits(spool, size)):
                    with store.lock():
                        store.append(batch)
                    progress.advance(batch[-1].size - batch[0].start)
                break
            except Conflict:
                backoff.after_lost_race()
            except Unavailable as error:
                backoff.after_outage(error)
        follower.memory.remember(head, here_afresh=True, log_afresh=accept)
    return Copied(head.identity, store.url, head.size, head.size - had)


def _shared_start(store: Store, head: Head, spool: IO[bytes]) -> int:
    """Check that a store holds the start of the spool, and leave the spool where that ends."""
    spool.seek(0)
    theirs, is_same = Head(), True
    try:
        for stretch in authenticate(store.read(theirs), theirs, decode_data):
            stored = stretch.as_export()
            ours = spool.read(len(stored))
            is_same = is_same and stored.startswith(ours)
            theirs = stretch.after
    except DamagedLog as error:
        raise DamagedLog(
            f"at {store.url}, {error.message}", "Push to a new place.", error.seq
        ) from None
    if is_same and theirs.size <= head.size:
        return theirs.size
    kind: type[EvlogError] = Refused if is_same else WrongHistory
    what = "a newer copy of this log" if is_same else "another history of this log"
    what = what if theirs.identity == head.identity else "another log"
    raise kind(
        f"{store.url} holds {what}, and is never rewritten",
        f"  there: {Seal.parse(theirs.note)}\n  here:  {Seal.parse(head.note)}\n"
        + ("Push from that copy to this one instead." if is_same else "Push to a new place."),
    )


def _commits(export: IO[bytes], start: int = 0) -> Iterator[Commit]:
    lines: list[bytes] = []
    for line in export:
        if line.startswith(SEAL_START):
            yield Commit(start, start + len(lines), b"".join(lines), line)
            start, lines = start + len(lines), []
        else:
            lines.append(line)


def _batches(commits: Iterator[Commit]) -> Iterator[list[Commit]]:
    batch: list[Commit] = []
    batch_bytes = 0
    for commit in commits:
        batch.append(commit)
        batch_bytes += len(commit.events) + len(commit.seal)
        if batch_bytes >= _BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch
