"""The store for git hosts: the export as text segments, on a branch of its own.

    log/00000/123/000001234567.jsonl        lines of the export, from event 1,234,567

A git commit extends the last segment or adds new ones, and a push that is not forced lets
only one writer do so. A seal is always in the same segment as the event before it.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from msgspec import Struct

from eventlog.chain.head import Commit, Head
from eventlog.chain.seal import SEAL_START, seal_line
from eventlog.errors import StoreError
from eventlog.stores.base import Conflict, Store
from eventlog.stores.gitcache import GitCache
from eventlog.stores.gitremote import Remote, parse_remote
from eventlog.stores.parts import parts_of
from eventlog.stores.urls import keep_password

_SEGMENT_BYTES = 200_000  # any two in a row hold four events, so a folder has at most 5,000
_SEGMENTS_AT_ONCE = 64


class _Tip(Struct):
    """The branch as it was last seen."""

    commit: str = ""
    starts: list[int] = []
    blobs: list[str] = []
    last_segment: bytes = b""

    @property
    def size(self) -> int:
        lines = self.last_segment.count(b"\n") - self.last_segment.count(b"\n" + SEAL_START)
        return self.starts[-1] + lines if self.starts else 0


def from_url(url: str) -> "GitStore":
    return GitStore(parse_remote(url))


class GitStore(Store):
    def __init__(self, remote: Remote) -> None:
        self.url, self.location = remote.url, remote.location
        self._remote = remote
        self._cache = GitCache(remote)
        self._tip: _Tip | None = None

    def create(self) -> None:
        """Only a push shows whether the host accepts the branch, and event 0 is that push."""
        instead = f"set {self._remote.token_variable}, or use a git credential helper."
        keep_password(self.url, self._remote.login, instead)
        self._fetch()

    def read(self, head: Head) -> Iterator[bytes]:
        tip = self._fetch()
        segments = self._segments(tip, max(bisect_left(tip.starts, head.size) - 1, 0))
        if head.size:
            _, seal, rest = next(segments, b"").partition(seal_line(head.note) + b"\n")
            if not seal:
                return
            yield seal + rest
        yield from segments

    def append(self, commits: Sequence[Commit]) -> None:
        start, size = commits[0].start, commits[-1].size
        tip = self._tip if self._tip and self._tip.size == start else self._fetch()
        if tip.size != start:
            raise Conflict
        first = tip.starts[-1] if tip.starts else 0
        segments = {first: bytearray(tip.last_segment)}
        segment = segments[first]
        for commit in commits:
            for part in parts_of(commit, _SEGMENT_BYTES):
                if segment and len(segment) + len(part.events) > _SEGMENT_BYTES:
                    segment = segments[part.start] = bytearray()
                segment += part.events + part.seal
        self._tip = None
        files = {_path(at): bytes(text) for at, text in segments.items()}
        message = f"Add event {start}" if size == start + 1 else f"Add events {start}-{size - 1}"
        self._cache.push(tip.commit, files, f"{message}\n")

    def lock(self) -> AbstractContextManager[object]:
        """Keeps out only the writers that share this home."""
        return self._cache.lock()

    def _fetch(self) -> _Tip:
        with self._cache.lock():
            commit = self._cache.fetch()
            if self._tip is None or self._tip.commit != commit:
                self._tip = self._load(commit) if commit else _Tip()
        return self._tip

    def _load(self, commit: str) -> _Tip:
        blobs = {
            int(match[1]): blob
            for path, blob in self._cache.files(commit).items()
            if (match := re.fullmatch(r"log/.*/([0-9]{12})\.jsonl", path))
            and path == _path(int(match[1]))
        }
        if not blobs:
            raise StoreError(
                f"the branch {self._remote.branch} of {self.url} holds something other than a log",
                "evlog needs a branch of its own. Name a new one with ?branch=NAME.",
            )
        [last_segment] = self._cache.contents([blobs[max(blobs)]])
        return _Tip(commit, list(blobs), list(blobs.values()), last_segment)

    def _segments(self, tip: _Tip, first: int) -> Iterator[bytes]:
        full = tip.blobs[first:-1]
        for at in range(0, len(full), _SEGMENTS_AT_ONCE):
            yield from self._cache.contents(full[at : at + _SEGMENTS_AT_ONCE])
        yield tip.last_segment


def _path(start: int) -> str:
    digits = f"{start:012}"
    return f"log/{digits[:5]}/{digits[5:8]}/{digits}.jsonl"
