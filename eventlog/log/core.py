"""The handle that every feature is built on: `read`, `query` and `transact`."""

import os
import weakref
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec import Struct

from eventlog.cache.replica import Replica
from eventlog.cache.snapshots import PageLost
from eventlog.chain.head import Commit, Head, Stretch
from eventlog.chain.keys import PublicKey, SecretKey
from eventlog.chain.lines import Idempotency, Record
from eventlog.chain.seal import SEAL_START, Seal
from eventlog.chain.writer import CommitWriter
from eventlog.errors import BadInput, DamagedLog, EvlogError, LogHasMoved, Refused, StoreError
from eventlog.host.feedback import notice
from eventlog.host.keystore import KeySource, secret_keys
from eventlog.log.backoff import Backoff
from eventlog.log.follower import Follower
from eventlog.state.fold import fold
from eventlog.state.ledger import Ledger
from eventlog.state.moves import moved_to
from eventlog.state.transaction import Transaction
from eventlog.stores import Conflict, Store, Unavailable
from eventlog.text import quoted
from eventlog.workspace import Workspace

if TYPE_CHECKING:
    from eventlog.cache.index import Index
    from eventlog.projections.tracker import Tracker

T = TypeVar("T")

_PREVIEW_SIGNER = PublicKey("preview", bytes(32))


class Receipt(Struct, frozen=True):
    """A commit that the store has. `events` includes any that the writer added."""

    events: list[Record]
    leaves: list[bytes]
    repeated: bool = False
    """Whether an earlier request with the same idempotency key wrote it."""

    @property
    def seq(self) -> int:
        """That of the commit's first event."""
        return self.events[0].seq

    @property
    def size(self) -> int:
        """The log's size just after the commit."""
        return self.seq + len(self.events)

    @property
    def ids(self) -> list[str]:
        return [leaf.hex() for leaf in self.leaves]

    def __repr__(self) -> str:
        return f"Receipt(seq={self.seq}, size={self.size})"


class LogCore:
    """An open log. It is safe in threads and after `fork()`."""

    def __init__(
        self, store: Store, workspace: Workspace | None = None, key: KeySource | None = None
    ) -> None:
        self.workspace = workspace
        self.follower = Follower(store, workspace.settings.log if workspace else "")
        self.mutex = RLock()
        self.key_source = key
        self.is_moving = False
        """Set under `mutex` by a move, which alone may write to a closed store."""
        self._keys: list[SecretKey] = []
        self._ledger = Replica(Ledger, _fold_stretch)
        self._replicas: list[Replica[Any]] = [self._ledger]
        self._index: Replica[Index] | None = None
        self._file_records = os.path.join(workspace.folder, "files") if workspace else ""
        _handles.add(self)
        weakref.finalize(self, _shut, self.mutex, self.follower, self._replicas)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Save the cache and drop connections. The handle opens them again if it is used."""
        with self.mutex:
            _shut(self.mutex, self.follower, self._replicas)

    def read(self, look: Callable[[Ledger], T]) -> T:
        """Call `look` on the newest ledger. It may run again, and must not keep or change it."""
        return self._look_at(self._ledger, look)

    def peek(self, look: Callable[[Ledger], T]) -> T | None:
        """Call `look` on the ledger as it was last read or written, if that is at hand."""
        with self.mutex, suppress(PageLost):
            return None if self._ledger.is_spoiled else look(self._ledger.value)
        return None

    def query(self, look: Callable[["Index"], T]) -> T:
        """As `read`, on the index of events."""
        from eventlog.cache.index import Index, extend_index

        with self.mutex:
            if self._index is not None:
                return self._look_at(self._index, look)
            self._index = Replica(Index, extend_index)
            self._replicas.append(self._index)
            result = self._look_at(self._index, look)
            if newer := self.follower.newer_elsewhere:
                notice(f"this copy is behind: you have seen {newer.size:,} events of this log")
            self.warn_if_moved(self._index.value.folded)
            return result

    def newest_head(self) -> Head:
        return self.read(lambda _: self.head_read)

    @property
    def head_read(self) -> Head:
        """Inside `read`, the head that goes with the ledger."""
        return self._ledger.head

    def transact(
        self,
        work: Callable[[Transaction], T],
        idempotency: Idempotency | None = None,
        *,
        refresh: bool = True,
    ) -> tuple[T, Receipt | None]:
        """Call `work` on the newest state, and commit what it writes: all of it, or nothing.

        It runs again after a lost race, so it must have no other effect. The receipt is None
        if it wrote nothing. When this returns, the store has the commit durably.
        """
        with self.mutex:
            backoff, lost_at = Backoff(self.follower.has_answered), -1
            if self._ledger.is_spoiled or not self._ledger.head.size:
                self.read(lambda _: None)  # the long part of catching up needs no lock
            while True:
                try:
                    result, stretch = self._attempt(work, idempotency, backoff)
                    break
                except Conflict:
                    if lost_at == self._ledger.head.size:
                        backoff.after_outage(self._stuck())
                    else:
                        backoff.after_lost_race()
                    lost_at = self._ledger.head.size
                except Unavailable as error:
                    backoff.after_outage(error)
                except PageLost:
                    self._ledger.recover()
                except LogHasMoved:
                    if not self._follow_settings():
                        raise
                except DamagedLog:
                    if not self.follower.tries_originals():
                        raise
            if stretch is None:
                return result, None
            self._ledger.advance(stretch)
            self.follower.memory.remember(stretch.after)
            if refresh:
                self.refresh_files()
            self._ledger.save_if_due()
            return result, Receipt(stretch.records, stretch.leaves)

    def write(self, work: Callable[[Transaction], T]) -> T:
        """`transact`, for callers that need no receipt."""
        return self.transact(work)[0]

    def preview(self, work: Callable[[Transaction], T]) -> T:
        """What `write` would return now. It writes nothing and needs no key."""

        def rehearse(ledger: Ledger) -> T:
            self._ledger.is_spoiled = True
            return work(Transaction(ledger, CommitWriter(self._ledger.head, _PREVIEW_SIGNER)))

        return self.read(rehearse)

    def tracker(self) -> "Tracker | None":
        """The keeper of the workspace's state files, once any has been written or imported."""
        return self.start_tracker() if os.access(self._file_records, os.F_OK) else None

    def start_tracker(self) -> "Tracker":
        from eventlog.projections.tracker import Tracker

        assert self.workspace is not None
        return Tracker(self.workspace.root, self._file_records, self.workspace.settings.files)

    def refresh_files(self) -> None:
        """Update the state files after a write, under `mutex`. Trouble here only warns."""
        if (tracker := self.tracker()) is None:
            return None
        try:
            with suppress(PageLost):
                if not self._ledger.is_spoiled:
                    return tracker.refresh(self._ledger.value)
            self.read(tracker.refresh)
        except (OSError, EvlogError) as error:
            notice(f"the state files were not updated ({error}); `evlog replay` writes them")

    def signing_key(self, head: Head) -> tuple[SecretKey, PublicKey]:
        """The first of the user's keys that is valid at `head`, with its name in the log."""
        for fresh in (False, True):
            if fresh:
                self._keys = secret_keys(self.key_source)
            for key in self._keys:
                member = head.keyring.find(key.public.raw)
                if member is not None and member.revoked is None:
                    return key, member.key
        if not self._keys:
            raise BadInput(
                "writing needs a key, and you have none",
                "Set EVLOG_KEY, or make one with `evlog key new NAME` and have an admin add it.",
            )
        for key in self._keys:
            if member := head.keyring.find(key.public.raw):
                head.keyring.check_signer(member.key.signer)
        raise Refused(
            f"your key {self._keys[0].public.signer} may not sign this log",
            f"Ask an admin to run: evlog key add {self._keys[0].public}",
        )

    def refuse_if_moved(self, ledger: Ledger) -> None:
        if url := moved_to(ledger, self.follower.store.location):
            raise LogHasMoved(
                f"this log has moved to {url}, and writing here would fork it",
                f"In a workspace, follow it with: evlog push {quoted(url)} --switch\n"
                "Elsewhere, give that address to --log or EVLOG_LOG.",
            )

    def warn_if_moved(self, ledger: Ledger) -> None:
        if url := moved_to(ledger, self.follower.store.location):
            notice(f"this copy is closed and may be old: the log has moved to {url}")

    def _follow_settings(self) -> bool:
        """A job that was running when its workspace switched stores goes along."""
        if self.workspace is None:
            return False
        now = Workspace(self.workspace.root)
        if now.settings.store == self.workspace.settings.store:
            return False
        self.workspace = now
        self.follower.move_to(now.open_store())
        return True

    def _look_at(self, replica: Replica[Any], look: Callable[[Any], T]) -> T:
        def attempt() -> T:
            self.follower.catch_up(replica)
            return look(replica.value)

        with self.mutex:
            result = self.follower.patiently(attempt, replica)
            replica.save_if_due()
            return result

    def _attempt(
        self, work: Callable[[Transaction], T], idempotency: Idempotency | None, backoff: Backoff
    ) -> tuple[T, Stretch | None]:
        replica, store = self._ledger, self.follower.store
        commit = None
        try:
            with store.lock():
                self._catch_up_to_write()
                key, public = self.signing_key(replica.head)
                writer = CommitWriter(replica.head, public, idempotency)
                transaction = Transaction(replica.value, writer)
                replica.is_spoiled = True
                try:
                    result = work(transaction)
                    transaction.finish()
                finally:
                    replica.is_spoiled = bool(writer.records)
                if not writer.records:
                    return result, None
                commit, stretch = writer.seal(key)
                store.append([commit])
        except Unavailable as error:
            if commit is None:
                raise
            self._resolve(commit, error, backoff)
        return result, stretch

    def _catch_up_to_write(self) -> None:
        for _ in range(2):  # the newer seal may be of this very store, a moment later
            self.follower.catch_up(self._ledger)
            if self._ledger.value.home is not None and not self.is_moving:
                self.refuse_if_moved(self._ledger.value)
            if (newer := self.follower.newer_elsewhere) is None:
                return
        raise Refused(
            f"{self.follower.store.url} is an older copy of this log: writing here would fork it",
            f"  newest seen: {newer}\n  this copy:   {Seal.parse(self._ledger.head.note)}\n"
            "Update this copy with `evlog push` from the newer one. "
            "If that one is lost, run `evlog verify --accept` here.",
        )

    def _resolve(self, commit: Commit, error: Unavailable, backoff: Backoff) -> None:
        """After an unclear failure, offer the same bytes until their position is known to be taken.

        Returns if our commit took it, and raises Conflict if another did.
        """
        store = self.follower.store
        while True:
            try:
                backoff.after_outage(error)
            except Unavailable:
                raise StoreError(
                    f"{error.message}; it is not known whether the commit was written",
                    "When the store is back, look at `evlog log`. "
                    "An append with --idempotency-key is always safe to repeat.",
                ) from None
            try:
                with store.lock():
                    following = self.follower.after(self._ledger.head)
                    if following is None:
                        break
                    if not (lines := b"".join(following)):
                        store.append([commit])
                        return
                seal = lines.find(b"\n" + SEAL_START) + 1
                if lines.startswith(commit.seal, seal):
                    return
                break
            except Conflict:
                continue
            except Unavailable as again:
                error = again
        raise Conflict

    def _stuck(self) -> Unavailable:
        return Unavailable(
            f"{self.follower.store.url} refuses the next commit, yet shows no newer one",
            "Run `evlog verify`. If it passes, copy the log with `evlog push URL --switch`.",
        )


def _fold_stretch(ledger: Ledger, stretch: Stretch, skip: int) -> None:
    fold(ledger, stretch.records[skip:])


def _shut(mutex: RLock, follower: Follower, replicas: list[Replica[Any]]) -> None:
    if mutex.acquire(blocking=False):  # at exit, a daemon thread may still be at work
        try:
            for replica in replicas:
                replica.save(closing=True)
            follower.close()
        finally:
            mutex.release()


# No connection or lock may cross a fork, so each handle drops its own first.
_handles: weakref.WeakSet[LogCore] = weakref.WeakSet()
_forking: list[LogCore] = []
_one_fork_at_a_time = RLock()


def _before_fork() -> None:
    _one_fork_at_a_time.acquire()
    for handle in list(_handles):
        handle.mutex.acquire()
        _forking.append(handle)
        handle.follower.close()


def _after_fork() -> None:
    while _forking:
        _forking.pop().mutex.release()
    _one_fork_at_a_time.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
