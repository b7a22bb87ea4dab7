"""A value saved as a small root file, with its tables in immutable pages that load on demand.

Every file is checked against its digest, so a damaged cache is rebuilt and never believed.
That is also why nothing here is synced.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any, Generic, TypeVar, get_args
from zlib import crc32

import msgspec
from msgspec import Raw, msgpack

from eventlog.chain.head import Head
from eventlog.host.disk import locked, read_if_there, replace_file
from eventlog.shardset import ShardSet
from eventlog.state.table import Table
from eventlog.version import VERSION

V = TypeVar("V")

_LAYOUT = f"{VERSION}/4".encode()
"""Raise the number when a saved class or an effect changes."""
_DIGEST_BYTES = 16
_PAGES_HELD = 300


class PageLost(Exception):
    """A page is damaged, or a newer snapshot has replaced it. Load the snapshot again."""


class Snapshots(Generic[V]):
    """The newest snapshot in one folder."""

    def __init__(self, folder: str, value_type: type[V]) -> None:
        self._folder = folder
        self._root = os.path.join(folder, "root")
        self._type = value_type
        self._loaded = b""

    def load(self) -> tuple[Head, V] | None:
        try:
            content = read_if_there(self._root) or b""
        except OSError:
            content = b""
        self._loaded, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if _digest(body) != self._loaded:
            return None
        head, value = msgpack.decode(body, type=tuple[Head, Raw])
        return head, msgpack.decode(value, type=self._type, dec_hook=self._revive)

    def is_replaced(self) -> bool:
        """Whether another process has saved since the last `load` or `save`."""
        try:
            with open(self._root, "rb") as root:
                return root.read(_DIGEST_BYTES) != self._loaded
        except OSError:
            return self._loaded != b""

    def discard(self) -> None:
        with suppress(OSError):
            os.unlink(self._root)
        self._loaded = b""

    def save(self, head: Head, value: V) -> bool:
        """Save, unless another process is saving or has saved meanwhile, or the disk refuses.

        After a save, `load` the value again: the pages that it reads from may be gone.
        """
        try:
            os.makedirs(self._folder, exist_ok=True)
            with locked(os.path.join(self._folder, "lock"), wait=False) as got_lock:
                if not got_lock or self.is_replaced():
                    return False
                self._write(head, value)
        except OSError:
            return False
        return True

    def _write(self, head: Head, value: V) -> None:
        replaced: list[bytes] = []
        builds_on_pages = False

        def flatten(item: object) -> object:
            nonlocal builds_on_pages
            if not isinstance(item, Table):
                return _flatten(item)
            builds_on_pages |= item.saved is not None
            pages = item.saved or _Pages(self._folder, {}, object)
            assert isinstance(pages, _Pages)
            return pages.rewritten(item.changes, replaced, kept)

        kept: set[str] = {"root", "lock"}
        body = msgpack.encode((head, value), enc_hook=flatten)
        replace_file(self._root, _digest(body) + body, durable=False, via="root.tmp")
        self._loaded = _digest(body)
        stale = map(bytes.hex, replaced) if builds_on_pages else {*os.listdir(self._folder)} - kept
        for name in stale:
            with suppress(OSError):
                os.unlink(os.path.join(self._folder, name))

    def _revive(self, kind: Any, saved: Any) -> Any:
        if kind is ShardSet:
            return ShardSet.deserialize(saved)
        return Table(_Pages(self._folder, saved, get_args(kind)[1]))


class _Pages:
    """A table's saved rows. Neighbouring numbers share a page; text keys are spread over 256."""

    def __init__(self, folder: str, digests: dict[int, bytes], value_type: Any) -> None:
        self._folder = folder
        self._digests = digests
        self._value_type = value_type
        self._held: dict[int, dict[Any, Any]] = {}

    def get(self, key: int | str) -> Any:
        row = self._page(_page_of(key)).get(key)
        return None if row is None else _decoder(self._value_type).decode(row)

    def keys(self) -> Iterator[Any]:
        for number in self._digests:
            yield from self._page(number)

    def rewritten(
        self, changes: dict[Any, Any], replaced: list[bytes], written: set[str]
    ) -> dict[int, bytes]:
        """Write the pages that `changes` touch, and return the digests of all."""
        by_page: dict[int, dict[Any, Any]] = {}
        for key, value in changes.items():
            by_page.setdefault(_page_of(key), {})[key] = value
        digests = dict(self._digests)
        for number, rows in by_page.items():
            # The salt gives each page a name of its own, so deleting one cannot harm another.
            content = os.urandom(8) + _encode({**self._page(number), **rows})
            self._held.pop(number, None)
            if number in digests:
                replaced.append(digests[number])
            digests[number] = _digest(content)
            written.add(name := digests[number].hex())
            with open(os.path.join(self._folder, name), "wb") as file:
                file.write(content)
        return digests

    def _page(self, number: int) -> dict[Any, Any]:
        rows = self._held.get(number)
        if rows is None:
            if (digest := self._digests.get(number)) is None:
                return {}
            content = b""
            with suppress(OSError), open(os.path.join(self._folder, digest.hex()), "rb") as file:
                content = file.read()
            if _digest(content) != digest:
                raise PageLost
            if len(self._held) >= _PAGES_HELD:
                self._held.clear()
            rows = self._held[number] = _decoder(dict[Any, Raw]).decode(memoryview(content)[8:])
        return rows


def _page_of(key: int | str) -> int:
    return key >> 8 if isinstance(key, int) else crc32(key.encode(errors="replace")) & 0xFF


def _digest(content: bytes) -> bytes:
    digest = sha256(_LAYOUT)
    digest.update(content)
    return digest.digest()[:_DIGEST_BYTES]


def _flatten(shards: object) -> bytes:
    assert isinstance(shards, ShardSet)
    shards.run_optimize()
    return shards.serialize()


_encode = msgpack.Encoder(enc_hook=_flatten).encode


@cache
def _decoder(value_type: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgpack.Decoder(value_type, dec_hook=lambda _, saved: ShardSet.deserialize(saved))
