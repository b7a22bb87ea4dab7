"""Where the processes of one job leave notes for each other: a folder, or a torch store."""

import os
from collections.abc import Callable, Iterator
from time import monotonic, sleep, time_ns
from typing import Any, Generic, Protocol, TypeVar

import msgspec
from msgspec import Struct

from eventlog import errors
from eventlog.host.disk import read_if_there, replace_file
from eventlog.state.view import Shards

T = TypeVar("T")


class Board(Protocol):
    """Neither call waits for another process."""

    def post(self, topic: str, note: bytes) -> None: ...

    def read(self, topic: str) -> list[bytes]:
        """A topic's notes, oldest first."""


class FolderBoard:
    """A folder for each topic and a file for each note, which needs no locks."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def post(self, topic: str, note: bytes) -> None:
        os.makedirs(folder := os.path.join(self.folder, topic), exist_ok=True)
        name = f"{time_ns():020}-{os.urandom(4).hex()}"
        replace_file(os.path.join(folder, name), note, durable=False)

    def read(self, topic: str) -> list[bytes]:
        return [note for path in self._paths(topic) if (note := read_if_there(path))]

    def take(self, topic: str) -> Iterator[bytes]:
        """Read notes and remove them, for a topic with one reader."""
        for path in self._paths(topic):
            note = read_if_there(path)
            os.unlink(path)
            yield note or b""

    def _paths(self, topic: str) -> list[str]:
        # Opening the folder above makes NFS drop a cached "no such file".
        try:
            os.close(os.open(self.folder, os.O_RDONLY))
            names = os.listdir(folder := os.path.join(self.folder, topic))
        except FileNotFoundError:
            return []
        return [os.path.join(folder, name) for name in sorted(names) if not name.startswith(".")]


class StoreBoard:
    """A key for each topic in a `torch.distributed.Store`. It uses no collective and no device."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    def post(self, topic: str, note: bytes) -> None:
        self._store.append(self._prefix + topic, note + b"\n")

    def read(self, topic: str) -> list[bytes]:
        key = self._prefix + topic
        return bytes(self._store.get(key)).splitlines() if self._store.check([key]) else []


class Answer(Struct, Generic[T], frozen=True):
    """What a call returned or raised, for another process."""

    value: T | None = None
    error: tuple[str, str, str | None] | None = None

    @classmethod
    def failed(cls, error: BaseException) -> "Answer[T]":
        if isinstance(error, errors.EvlogError):
            return cls(error=(type(error).__name__, error.message, error.hint))
        return cls(error=("EvlogError", repr(error), None))

    def unwrap(self) -> T | None:
        if self.error is None:
            return self.value
        kind, message, hint = self.error
        # The one subclass that errors.py lacks is a store's `Unavailable`.
        raise getattr(errors, kind, errors.StoreError)(message, hint)


def pack(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def unpack(note: bytes, kind: Any) -> Any:
    return msgspec.json.decode(note, type=kind, dec_hook=lambda _, shards: Shards(shards))


def value_of(note: bytes, kind: Any) -> Any:
    """The value of a packed `Answer`. Raises its error, if it has one."""
    return unpack(note, Answer[kind]).unwrap()


def wait_for(look: Callable[[], T], seconds: float) -> T:
    """The first true value of `look`, or its last when time is up."""
    deadline, pause = monotonic() + seconds, 0.002
    while not (found := look()) and monotonic() < deadline:
        sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return found


def _plain(value: object) -> list[int]:
    if not isinstance(value, Shards):
        raise errors.BadInput(f"a {type(value).__name__} is not a JSON value", "Convert it first.")
    return list(value)
