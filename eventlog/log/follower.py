"""The read path: store, then authenticate, then fold."""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from itertools import chain
from typing import Any, TypeVar

from eventlog.cache.replica import Replica
from eventlog.cache.snapshots import PageLost
from eventlog.chain.head import Head, Stretch
from eventlog.chain.reader import authenticate
from eventlog.chain.seal import Seal, seal_line
from eventlog.errors import DamagedLog, StoreError
from eventlog.events.codec import decode_data
from eventlog.host.feedback import Progress, notice
from eventlog.host.home import cache_folder, file_name_for
from eventlog.log.backoff import Backoff
from eventlog.log.memory import Expectation, Memory
from eventlog.stores import Store, Unavailable

T = TypeVar("T")

_SAVE_WHILE_READING = 100_000


class NoLog(StoreError):
    """The store can be reached, and is empty."""


class Follower:
    """Reads one store, trusting only signatures and what this user remembers."""

    def __init__(self, store: Store, identity: str = "") -> None:
        """`identity` is the log that must be there, where a workspace's settings name one."""
        self.store = store
        self.identity = identity
        self.memory = Memory(store.location)
        self.has_answered = False
        self._reread: set[Replica[Any]] | None = None
        """Once damage was met, the replicas that have started again from event 0."""
        self.newer_elsewhere: Seal | None = None
        """A later seal of this log than the store had when it was last read."""

    def read_all(self, *, every_seal: bool, adopt: bool = False) -> Iterator[Stretch]:
        """The whole log, with no cache. With `adopt`, remembered seals are not consulted."""
        expectation, head = self._expect(self.memory.here()), Head()
        source = self.store.originals() if every_seal else nullcontext(self.store.read(head))
        try:
            with source as pieces, Progress("Checking events") as progress:
                stretches = authenticate(pieces, head, decode_data, every_seal=every_seal)
                for stretch in stretches if adopt else expectation.watch(stretches, head):
                    progress.advance(len(stretch.records))
                    head = stretch.after
                    yield stretch
        except DamagedLog:
            # A cache would hide the damage, and let writes pile up behind it.
            self.drop_cache(self._identity_here())
            self._reread = set()
            self._mark_damage(True)
            raise
        if every_seal:
            self._mark_damage(False)
        self._finish(head, expectation, remember=not adopt)

    def catch_up(self, replica: Replica[Any]) -> None:
        """Bring a replica up to the store's newest commit, reading only what is new."""
        if not replica.head.size:
            replica.keep_in(self._cache_for(self._identity_here()))
            if (mark := self._damage_mark()) and os.path.exists(mark):
                self.store.stop_using_copies()
        if self._reread is not None and replica not in self._reread:
            self._reread.add(replica)
            self.store.stop_using_copies()
            replica.forget()
        if replica.is_spoiled:
            replica.mend()
        # Memory is read after the snapshot and before the store, so that it lies between them.
        head, here = replica.head, self.memory.here()
        expectation = None
        if not (head.size and here == head.note == self.memory.anywhere(head.identity)):
            if head.size and not here:
                self.memory.remember(head)
            expectation = self._expect(here or head.note)
        pieces = self.after(head)
        if pieces is None:
            # The store lacks our newest commit. Reading it all shows what happened.
            replica.forget()
            expectation = self._expect(here or head.note)
            pieces = self.store.read(replica.head)
        elif first := next(pieces, b""):
            pieces = chain([first], pieces)
        elif expectation is None:
            self.has_answered, self.newer_elsewhere = True, None
            return
        if self._absorb(replica, pieces, expectation):
            self._finish(replica.head, expectation)
        else:
            self.catch_up(replica)

    def after(self, head: Head) -> Iterator[bytes] | None:
        """The bytes that follow a head, in pieces that are not empty; None if it is not there."""
        pieces = filter(None, self.store.read(head))
        if not head.size:
            return pieces
        seal, start = seal_line(head.note) + b"\n", b""
        for piece in pieces:
            start += piece
            if len(start) >= len(seal):
                break
        if not start.startswith(seal):
            return None
        return pieces if len(start) == len(seal) else chain([start[len(seal) :]], pieces)

    def patiently(self, attempt: Callable[[], T], replica: Replica[Any] | None = None) -> T:
        """Run something that only reads, again if the store or a cache page is briefly away."""
        backoff = None
        while True:
            try:
                return attempt()
            except PageLost:
                if replica is None:
                    raise
                replica.recover()
            except Unavailable as error:
                backoff = backoff or Backoff(self.has_answered)
                backoff.after_outage(error)
            except DamagedLog:
                if not self.tries_originals():
                    raise

    def tries_originals(self) -> bool:
        """After damage was met: whether it may lie only in a copy, which is now passed over."""
        if is_worth_trying := self.store.stop_using_copies():
            notice(f"a pack at {self.store.url} may be damaged, so the commits are read one by one")
        return is_worth_trying

    def drop_cache(self, identity: str, *, everywhere: bool = False) -> None:
        from shutil import rmtree

        if folder := self._cache_for(identity):
            rmtree(os.path.dirname(folder) if everywhere else folder, ignore_errors=True)

    def move_to(self, store: Store) -> None:
        """Follow another copy of the same log from now on."""
        self.close()
        self.store, self.memory = store, Memory(store.location)

    def close(self) -> None:
        self.store.close()
        self.memory.close()

    def _expect(self, here: str) -> Expectation:
        return Expectation(self.memory, self.store.url, self.identity, here)

    def _absorb(
        self, replica: Replica[Any], pieces: Iterator[bytes], expectation: Expectation | None
    ) -> bool:
        """False if, on the way, the replica moved to another process's snapshot."""
        start = replica.head
        next_save = start.size + _SAVE_WHILE_READING
        stretches = authenticate(pieces, start, decode_data)
        with Progress("Reading events") as progress:
            for stretch in expectation.watch(stretches, start) if expectation else stretches:
                replica.absorb(stretch)
                progress.advance(len(stretch.records))
                if not stretch.before.size:
                    replica.keep_in(self._cache_for(stretch.after.identity))
                if replica.head.size >= next_save:
                    next_save += _SAVE_WHILE_READING
                    replica.save()
                    if replica.is_spoiled or replica.head != stretch.after:
                        return False
        return True

    def _finish(self, head: Head, expectation: Expectation | None, remember: bool = True) -> None:
        self.has_answered = True
        if not head.size:
            raise NoLog(
                f"there is no log at {self.store.url}",
                "Check the address. `evlog init URL` starts a log there.",
            )
        self.newer_elsewhere = expectation.newer_elsewhere if expectation else None
        if remember:
            self.memory.remember(head)

    def _damage_mark(self) -> str | None:
        folder = self._cache_for(self._identity_here())
        return folder and os.path.join(folder, "damaged")

    def _mark_damage(self, is_damaged: bool) -> None:
        """Until a full check passes, no pack may stand in for the commits that it copies."""
        if mark := self._damage_mark():
            with suppress(OSError):
                os.makedirs(mark) if is_damaged else os.rmdir(mark)

    def _identity_here(self) -> str:
        note = "" if self.identity else self.memory.here()
        return Seal.parse(note).identity if note else self.identity

    def _cache_for(self, identity: str) -> str | None:
        if not identity or self.store.location is None or (root := cache_folder()) is None:
            return None
        return os.path.join(root, file_name_for(identity), file_name_for(self.store.location))
