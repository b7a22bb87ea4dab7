"""Cuts a long commit into parts that a store can keep, and a reader can hold in memory."""

from collections.abc import Iterator

from eventlog.chain.head import Commit


def parts_of(commit: Commit, most_bytes: int) -> Iterator[Commit]:
    """Runs of whole event lines. Only the last has the seal. `most_bytes` exceeds any line."""
    events, start, offset = commit.events, commit.start, 0
    while len(events) - offset > most_bytes:
        end = events.rindex(b"\n", offset, offset + most_bytes) + 1
        size = start + events.count(b"\n", offset, end)
        yield Commit(start, size, events[offset:end], b"")
        start, offset = size, end
    yield Commit(start, commit.size, events[offset:], commit.seal)
