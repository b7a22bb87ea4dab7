"""Remembered seals. A chain cannot show that it was cut, forked or swapped; these can."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from zlib import crc32

from eventlog.chain.head import Head, Stretch
from eventlog.chain.seal import Seal
from eventlog.errors import WrongHistory
from eventlog.host.disk import try_flock
from eventlog.host.home import data_folder, file_name_for

_SLOT_BYTES = 512
_ACCEPT = (
    "Put the right log back (`evlog restore SOURCE`, with --to URL for a shared store). "
    "If this change is deliberate, adopt it with `evlog verify --accept`."
)


class _Slot:
    """One remembered seal. It is overwritten in place: a rename would halve the write rate."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._known = (b"", "")

    def read(self) -> str:
        """The note, or "" if there is none or it cannot be read."""
        for _ in range(3):  # a write may be under way
            try:
                content = os.pread(self._open(os.O_RDWR), _SLOT_BYTES, 0)
            except OSError:
                break
            if content == self._known[0]:
                return self._known[1]
            note = content[9:].rstrip(b" ").decode(errors="replace")
            if content == _packed(note):
                self._known = (content, note)
                return note
        return ""

    def write(self, head: Head, content: bytes, *, always: bool = False) -> None:
        """Remember a head, unless a later one is there. A read-only home remembers nothing."""
        try:
            descriptor = self._open(os.O_RDWR | os.O_CREAT)
            try_flock(descriptor, fcntl.LOCK_EX)
            try:
                old = "" if always else self.read()
                if not old or int(old.split("\n", 2)[1]) < head.size:
                    self._known = (content, head.note)
                    os.pwrite(descriptor, content, 0)
            finally:
                try_flock(descriptor, fcntl.LOCK_UN)
        except OSError:
            pass

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self, flags: int) -> int:
        if self._descriptor is None:
            if flags & os.O_CREAT:
                os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
            elif not os.access(self._path, os.W_OK):
                flags = os.O_RDONLY
            self._descriptor = os.open(self._path, flags, 0o600)
        return self._descriptor


def _packed(note: str) -> bytes:
    text = note.encode()
    return (b"%08x\n%b" % (crc32(text), text)).ljust(_SLOT_BYTES)


class Memory:
    """The newest seal that this user has seen at one location, and of each identity."""

    def __init__(self, location: str | None) -> None:
        self._folder = os.path.join(data_folder(), "seals")
        self._here = self._slot(f"at-{file_name_for(location)}") if location else None
        self._logs: dict[str, _Slot] = {}

    def here(self) -> str:
        return self._here.read() if self._here else ""

    def anywhere(self, identity: str) -> str:
        return self._log(identity).read() if identity else ""

    def remember(self, head: Head, *, here_afresh: bool = False, log_afresh: bool = False) -> None:
        if self._here is not None:
            content = _packed(head.note)
            self._here.write(head, content, always=here_afresh)
            self._log(head.identity).write(head, content, always=log_afresh)

    def forget_here(self) -> None:
        if self._here is not None:
            self._here.write(Head(), _packed(""), always=True)

    def close(self) -> None:
        for slot in (self._here, *self._logs.values()):
            if slot is not None:
                slot.close()

    def _log(self, identity: str) -> _Slot:
        if identity not in self._logs:
            self._logs[identity] = self._slot(f"log-{file_name_for(identity)}")
        return self._logs[identity]

    def _slot(self, name: str) -> _Slot:
        return _Slot(os.path.join(self._folder, name))


class Expectation:
    """What one reading of a store must agree with. Make it before the store is read."""

    def __init__(self, memory: Memory, url: str, identity: str, here: str) -> None:
        self.newer_elsewhere: Seal | None = None
        self._memory = memory
        self._url = url
        self._here = Seal.parse(here) if here else None
        self._identity = identity or (self._here.identity if self._here else "")
        self._anywhere = self._recall(self._identity)

    def watch(self, stretches: Iterable[Stretch], head: Head) -> Iterator[Stretch]:
        """Pass on what follows `head`, and stop where it departs from a remembered seal."""
        if head.size:
            self._check(Stretch(head, head, [], [], [], {}))
        for stretch in stretches:
            self._check(stretch)
            head = stretch.after
            yield stretch
        if self._here is not None and self._here.size > head.size:
            why = f"was cut or rolled back: event {head.size} and all after it are missing"
            raise self._wrong(why, self._here, head)
        if self._anywhere is not None and self._anywhere.size > head.size:
            self.newer_elsewhere = self._anywhere

    def _check(self, stretch: Stretch) -> None:
        head = stretch.after
        if not self._identity:
            self._identity = head.identity
            self._anywhere = self._recall(head.identity)
        if head.identity != self._identity or (self._here and not self._here.is_of(head.identity)):
            expected = self._here or f"log {self._identity[:12]}, as the workspace's settings say"
            raise self._wrong("was swapped for another log, from event 0", expected, head)
        for seal in (self._here, self._anywhere):
            if seal is not None and departs(stretch, seal):
                why = f"has forked: its first {seal.size} events are not the ones seen before"
                raise self._wrong(why, seal, head)

    def _recall(self, identity: str) -> Seal | None:
        note = self._memory.anywhere(identity)
        return Seal.parse(note) if note else None

    def _wrong(self, why: str, expected: object, head: Head) -> WrongHistory:
        found = Seal.parse(head.note) if head.note else "no seal"
        return WrongHistory(
            f"the log at {self._url} {why}",
            f"  expected: {expected}\n  found:    {found}\n{_ACCEPT}",
        )


def departs(stretch: Stretch, seal: Seal) -> bool:
    """Whether a stretch reaches a seal's size with another root."""
    is_reached = stretch.before.size <= seal.size <= stretch.after.size
    return is_reached and stretch.root_at(seal.size) != seal.root
