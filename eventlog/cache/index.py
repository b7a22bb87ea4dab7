"""Authenticated events by position, with lists that find them and hashes that prove them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson
from msgspec import Struct, field

from eventlog.chain.head import Stretch
from eventlog.chain.lines import Imported, Record, Unreadable, parse_line
from eventlog.chain.merkle import leaf_hash, root_of
from eventlog.chain.seal import Seal
from eventlog.events.codec import decode_data, summary_of
from eventlog.shardset import ShardSet
from eventlog.state.fold import fold, refuse_unreadable
from eventlog.state.ledger import Ledger, Row, SeqSet
from eventlog.state.subject import Subject, subject_of
from eventlog.state.table import Table

_TILE = 256
_NARROW = 64
"""An event on at most this many shards is listed under each; a wider one, under their blocks."""
_BLOCK = 1024


class Entry(Struct, frozen=True):
    """An authenticated event. `data` is typed or, for `x.*` types, a dict."""

    seq: int
    id: str
    type: str
    data: Any
    time: datetime
    signer: str
    commit: int
    imported: Imported | None
    subject: Subject
    line: bytes

    @property
    def happened(self) -> datetime:
        """An imported fact's own time where that is known, and otherwise when it was recorded."""
        with suppress(ValueError, OverflowError):
            if self.imported and self.imported.time:
                time = datetime.fromisoformat(self.imported.time)
                return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        return self.time

    def summary(self) -> str:
        return summary_of(self.data)

    def to_dict(self) -> dict[str, Any]:
        """The stored event with its `id`, as `evlog log --json` prints it."""
        return {"id": self.id, **orjson.loads(self.line)}


class Index(Row):
    """Costlier to build than the ledger, so only the commands that look back use it."""

    size: int = 0
    folded: Ledger = field(default_factory=Ledger)
    events: Table[int, tuple[bytes, Subject]] = field(default_factory=Table)
    seals: Table[int, bytes] = field(default_factory=Table)
    long_lists: Table[str, SeqSet] = field(default_factory=Table)
    short_lists: Table[str, list[int]] = field(default_factory=Table)
    tile_roots: list[bytes] = []
    tile_times: list[datetime] = []
    """The earliest time in each tile, the unfinished one included."""
    last_leaves: list[bytes] = []

    @property
    def ledger(self) -> Ledger:
        """The state after all of the index's events."""
        if self.folded.size < self.size:
            entry = self.entry(self.folded.size)
            refuse_unreadable(entry.seq, entry.data)
        return self.folded

    def entry(self, seq: int) -> Entry:
        line, subject = self.events[seq]
        record = parse_line(line, decode_data)
        return Entry(
            seq,
            leaf_hash(line).hex(),
            record.type,
            record.data,
            record.time,
            record.signer,
            record.commit,
            record.imported,
            subject,
            line,
        )

    def entries(self, seqs: Iterable[int]) -> Iterator[Entry]:
        return map(self.entry, seqs)

    def of_type(self, *type_names: str) -> SeqSet:
        return SeqSet.union(SeqSet(), *(self._listed(f"type {name}") for name in type_names))

    def type_names(self) -> list[str]:
        return [key[5:] for key in self.long_lists if key.startswith("type ")]

    def of_dataset(self, dataset: str) -> SeqSet:
        return self._listed(f"dataset {dataset}")

    def of_run(self, run: str) -> SeqSet:
        return self._listed(f"run {run}")

    def imported(self) -> SeqSet:
        return self._listed("imported")

    def of_shard(self, dataset: str, shard: int) -> SeqSet:
        """The events whose subject includes this shard."""
        wide = self._listed(f"block {shard // _BLOCK} {dataset}")
        seqs = SeqSet(seq for seq in wide if shard in self.events[seq][1].shards[dataset])
        return seqs | SeqSet(self.short_lists.get(f"{shard} {dataset}") or ())

    def with_id(self, prefix: str) -> list[int]:
        candidates = self.short_lists.get(prefix[:4]) or []
        return [s for s in candidates if leaf_hash(self.events[s][0]).hex().startswith(prefix)]

    def last_by(self, time: datetime) -> int | None:
        """The last event that was recorded no later than `time`."""
        for tile in reversed(range(len(self.tile_times))):
            if self.tile_times[tile] <= time:
                seqs = range(tile * _TILE, min((tile + 1) * _TILE, self.size))
                return next(e.seq for e in self.entries(reversed(seqs)) if e.time <= time)
        return None

    def seal_of(self, seq: int) -> Seal:
        """The seal of an event's own commit."""
        return Seal.from_line(self.seals[self._listed("sealed").next_set_bit(seq + 1)])

    def subtree_root(self, start: int, end: int) -> bytes:
        """The root of one of the tree's subtrees, from whole tiles' roots where it can."""
        tiles = [] if start % _TILE else self.tile_roots[start // _TILE : end // _TILE]
        rest = range(start + len(tiles) * _TILE, end)
        leaves = [leaf_hash(self.events[seq][0]) for seq in rest]
        return root_of(tiles + ([root_of(leaves)] if leaves else []))

    def _listed(self, key: str) -> SeqSet:
        return SeqSet(self.long_lists.get(key) or ())


def extend_index(index: Index, stretch: Stretch, skip: int) -> None:
    long_lists: dict[str, list[int]] = {"sealed": list(stretch.seals)}
    events = zip(stretch.records[skip:], stretch.lines[skip:], stretch.leaves[skip:], strict=True)
    for record, line, leaf in events:
        subject = subject_of(index.folded, record.data)
        if index.folded.size == record.seq and not isinstance(record.data, Unreadable):
            fold(index.folded, (record,))
        index.events[record.seq] = (line, subject)
        long_keys, short_keys = _keys(record, leaf, subject)
        for key in long_keys:
            long_lists.setdefault(key, []).append(record.seq)
        for key in short_keys:
            seqs = index.short_lists.get(key) or []
            seqs.append(record.seq)
            index.short_lists[key] = seqs
        _add_leaf(index, leaf, record.time)
    for key, added in long_lists.items():
        listed = index.long_lists.get(key) or SeqSet()
        listed.update(added)
        index.long_lists[key] = listed
    for size, seal in stretch.seals.items():
        index.seals[size] = seal


def _keys(record: Record, leaf: bytes, subject: Subject) -> tuple[list[str], list[str]]:
    long_keys, short_keys = [f"type {record.type}"], [leaf[:2].hex()]
    if record.imported is not None:
        long_keys.append("imported")
    if subject.run is not None:
        long_keys.append(f"run {subject.run}")
    for dataset, shards in subject.shards.items():
        long_keys.append(f"dataset {dataset}")
        if len(shards) > _NARROW:
            long_keys += [f"block {block} {dataset}" for block in _blocks(shards)]
        else:
            short_keys += [f"{shard} {dataset}" for shard in shards]
    return long_keys, short_keys


def _blocks(shards: ShardSet) -> Iterator[int]:
    start, last = 0, shards.max()
    while start <= last:
        yield (block := shards.next_set_bit(start) // _BLOCK)
        start = (block + 1) * _BLOCK


def _add_leaf(index: Index, leaf: bytes, time: datetime) -> None:
    if not index.last_leaves:
        index.tile_times.append(time)
    elif time < index.tile_times[-1]:
        index.tile_times[-1] = time
    index.last_leaves.append(leaf)
    index.size += 1
    if len(index.last_leaves) == _TILE:
        index.tile_roots.append(root_of(index.last_leaves))
        index.last_leaves = []
