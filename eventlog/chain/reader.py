"""Authenticates export bytes: the one path by which stored events are read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from eventlog.chain.head import Head, Stretch
from eventlog.chain.keyring import KEY_TYPES
from eventlog.chain.lines import MAX_LINE_BYTES, DecodeData, Record, parse_lines
from eventlog.chain.merkle import Tree, leaf_hashes
from eventlog.chain.seal import SEAL_START, Seal
from eventlog.errors import BadInput, DamagedLog, Refused

_CHUNK_BYTES = 1 << 19
_SEALS_WORTH_THREADS = 64
_RECOVERY = (
    "Write nothing more to this copy. `evlog export --salvage` saves the valid part, "
    "and `evlog restore SOURCE` puts a good copy in its place (or, for a shared store, --to URL)."
)


def authenticate(
    pieces: Iterable[bytes], head: Head, decode_data: DecodeData, *, every_seal: bool = False
) -> Iterator[Stretch]:
    """Check the bytes that follow `head`, in bounded memory, or name the first bad event.

    The chain and the signers are always checked. Without `every_seal`, so is each signer's
    last seal in each stretch, which vouches for all before it.
    """
    for chunk in _chunks(pieces):
        stretch = _Scan(head, chunk, decode_data).run(every_seal)
        head = stretch.after
        yield stretch
    if head.unsealed_by is not None:
        raise _bad(head.commit, "the log ends before its commit is sealed")


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup bytes into chunks of whole lines that end on a seal where one is near."""
    held: list[bytes] = []
    held_bytes = 0
    for piece in pieces:
        held.append(piece)
        held_bytes += len(piece)
        if held_bytes < _CHUNK_BYTES:
            continue
        buffer, start = b"".join(held), 0
        while len(buffer) - start >= _CHUNK_BYTES:
            limit = start + _CHUNK_BYTES
            end = buffer.rfind(b"\n", start, limit) + 1 or limit
            if (seal := buffer.rfind(b"\n" + SEAL_START, start, end)) >= 0:
                end = buffer.index(b"\n", seal + 1) + 1
            yield buffer[start:end]
            start = end
        held, held_bytes = [buffer[start:]], len(buffer) - start
    if held_bytes:
        yield b"".join(held)


def _bad(seq: int, why: str) -> DamagedLog:
    return DamagedLog(f"the log is damaged at event {seq}: {why}", _RECOVERY, seq)


class _Scan:
    """The check of one chunk."""

    def __init__(self, head: Head, chunk: bytes, decode_data: DecodeData) -> None:
        self._head = head
        self._decode_data = decode_data
        *lines, self._unended = chunk.split(b"\n")
        self._lines: list[bytes] = []
        self._seals: dict[int, bytes] = {}
        self._has_stray_seal = False
        self._sort_lines(lines)
        self._leaves = leaf_hashes(self._lines)
        self._keyring = head.keyring
        self._records: list[Record] = []
        self._last_sealed: dict[str, int] = {}

    def _sort_lines(self, lines: list[bytes]) -> None:
        """Part events from seals, as far as the first seal that closes no commit."""
        events, seals, start = self._lines, self._seals, self._head.size
        for line in lines:
            if not line.startswith(SEAL_START):
                events.append(line)
            elif (size := start + len(events)) in seals or not (events or self._head.unsealed_by):
                self._has_stray_seal = True
                return
            else:
                seals[size] = line

    def run(self, every_seal: bool) -> Stretch:
        head, seals = self._head, self._seals
        try:
            last_id, commit, unsealed_by = self._follow_chain()
            tree = self._check_seals(sorted(seals if every_seal else self._last_sealed.values()))
        except DamagedLog:
            # An earlier event may be bad too.
            self._check_seals([size for size in seals if size <= head.size + len(self._records)])
            raise
        tree = tree.extended(self._leaves[tree.size - head.size :])
        note = Seal.from_line(seals[next(reversed(seals))]).note if seals else head.note
        after = Head(self._identity, tree, last_id, self._keyring, commit, note, unsealed_by)
        return Stretch(head, after, self._records, self._lines, self._leaves, seals)

    @property
    def _identity(self) -> str:
        return self._head.identity or self._leaves[0].hex()

    def _follow_chain(self) -> tuple[str, int, str | None]:
        """Check all but the seals. Returns the last id, its commit, and its signer if unsealed."""
        head, seals, accept = self._head, self._seals, self._records.append
        seq, parent, commit, signer = head.size, head.last_id, head.commit, head.unsealed_by
        valid: set[str] = set()
        if signer is not None and seq in seals:
            self._last_sealed[signer], signer = seq, None
        try:
            records = parse_lines(self._lines, self._decode_data)
            for record, event_id in zip(records, map(bytes.hex, self._leaves), strict=True):
                if record.seq != seq:
                    raise BadInput(f"it is missing, and one numbered {record.seq} is in its place")
                if record.parent != parent:
                    raise self._broken_link(record)
                if signer is None:
                    commit, signer = seq, record.signer
                if record.commit != commit or record.signer != signer:
                    if record.commit == seq and record.signer in self._keyring.members:
                        raise _bad(commit, f"the commit that ends before event {seq} has no seal")
                    raise BadInput("it names the wrong commit or signer")
                if signer not in valid:
                    if seq:
                        self._keyring.check_signer(signer)
                    elif record.type != "log.created":
                        raise BadInput("a log starts with log.created")
                    valid.add(signer)
                if record.type in KEY_TYPES:
                    self._keyring = self._keyring.after(self._lines[seq - head.size])
                    valid.clear()
                accept(record)
                parent = event_id
                seq += 1
                if seq in seals:
                    self._last_sealed[signer], signer = seq, None
        except (BadInput, Refused) as error:
            raise _bad(seq, error.message) from None
        if self._has_stray_seal:
            raise _bad(seq, "a seal stands where this event should be")
        if self._unended:
            too_long = len(self._unended) > MAX_LINE_BYTES
            at = commit if self._unended.startswith(SEAL_START) and signer else seq
            raise _bad(at, "a line is too long" if too_long else "the log ends in mid-line")
        return parent, commit, signer

    def _broken_link(self, record: Record) -> DamagedLog:
        """Blame the right end of a link: the event before, if the seal agrees with this one."""
        changed_before = _bad(record.seq - 1, "it was changed: the next event names another parent")
        at = record.seq - self._head.size
        if record.commit < record.seq and record.seq not in self._seals:
            size = next((size for size in self._seals if size > record.seq), None)
            if size is None or not at:
                return changed_before
            with suppress(ValueError, BadInput):
                leaves = self._leaves[: size - self._head.size]
                leaves[at - 1] = bytes.fromhex(record.parent)
                root = self._head.tree.extended(leaves).root()
                if root == Seal.from_line(self._seals[size]).root:
                    return changed_before
        return _bad(record.seq, "its parent is not the event before it")

    def _check_seals(self, sizes: list[int]) -> Tree:
        """Check the seals at these sizes, and return the tree as far as the last."""
        tree, roots = self._head.tree, []
        for size in sizes:
            tree = tree.extended(self._leaves[tree.size - self._head.size : size - self._head.size])
            roots.append((size, tree.root()))
        if len(roots) < _SEALS_WORTH_THREADS:
            self._check_roots(roots)
        else:
            from concurrent.futures import ThreadPoolExecutor

            # Ed25519 releases the GIL. Results come in order, so the first fault is raised.
            workers = min(os.cpu_count() or 1, 8)
            share = len(roots) // (workers * 4) + 1
            with ThreadPoolExecutor(workers) as pool:
                shares = [roots[at : at + share] for at in range(0, len(roots), share)]
                list(pool.map(self._check_roots, shares))
        return tree

    def _check_roots(self, roots: list[tuple[int, bytes]]) -> None:
        for size, root in roots:
            if size > self._head.size:
                last = self._records[size - 1 - self._head.size]
                start, signer = last.commit, last.signer
            else:
                start, signer = self._head.commit, self._head.unsealed_by or ""
            try:
                seal = Seal.from_line(self._seals[size])
            except BadInput as error:
                raise _bad(start, f"what closes its commit is {error.message}") from None
            if not seal.is_by(self._keyring.members[signer].key):
                raise _bad(start, f"its commit's seal was not signed by {signer}")
            is_last_read = size == self._head.size + len(self._records)
            if seal.is_of(self._identity) and seal.size > size and is_last_read:
                raise _bad(size, "it is missing from its commit")
            if not seal.is_of(self._identity) or seal.size != size:
                raise _bad(start, "its commit's seal is for another log or position")
            if seal.root != root:
                why = "it is not the event that was sealed"
                if start < size - 1:
                    why += f", or its whole commit was rewritten, from event {start}"
                raise _bad(size - 1, why)
