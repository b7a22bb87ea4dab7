"""Chains events into a commit and seals it."""

from datetime import UTC, datetime
from typing import Any

from eventlog.chain.head import Commit, Head, Stretch
from eventlog.chain.keyring import KEY_TYPES
from eventlog.chain.keys import PublicKey, SecretKey
from eventlog.chain.lines import MAX_LINE_BYTES, Idempotency, Imported, Record, encode_record
from eventlog.chain.merkle import leaf_hash
from eventlog.chain.seal import seal_line, sign_note
from eventlog.errors import BadInput

MAX_COMMIT_EVENTS = 1_000_000


class TooLong(BadInput):
    """An event does not fit on one line."""


def too_many_events() -> BadInput:
    return BadInput(
        f"a commit holds at most {MAX_COMMIT_EVENTS:,} events", "Append them in smaller parts."
    )


class CommitWriter:
    """Builds the commit that follows `head`, signed by `public`."""

    def __init__(
        self, head: Head, public: PublicKey, idempotency: Idempotency | None = None
    ) -> None:
        self.records: list[Record] = []
        self.time = datetime.now(UTC)
        self.keyring = head.keyring
        self._head = head
        self._public = public
        self._signer = public.signer
        self._idempotency = idempotency
        self._start = self._seq = head.size
        self._limit = self._start + MAX_COMMIT_EVENTS
        self._parent = head.last_id
        self._lines: list[bytes] = []
        self._leaves: list[bytes] = []

    def add(self, type_name: str, data: Any, imported: Imported | None = None) -> Record:
        """Chain one event. If this raises, the commit is as it was."""
        if self.keyring is not self._head.keyring:
            self.keyring.check_signer(self._signer)
        if self._seq == self._limit:
            raise too_many_events()
        record = Record(
            self._seq,
            type_name,
            data,
            self.time,
            self._signer,
            self._start,
            self._parent,
            self._idempotency,
            imported,
        )
        line = encode_record(record)
        if len(line) > MAX_LINE_BYTES:
            raise TooLong(
                f"this {type_name} event takes {len(line):,} bytes, "
                f"and the limit is {MAX_LINE_BYTES:,}",
                "Shorten it, or keep the bulk in a file and record the file's digest.",
            )
        if type_name in KEY_TYPES:
            self.keyring = self.keyring.after(line)
        leaf = leaf_hash(line)
        self.records.append(record)
        self._lines.append(line)
        self._leaves.append(leaf)
        self._parent = leaf.hex()
        self._seq += 1
        self._idempotency = None
        return record

    def seal(self, key: SecretKey) -> tuple[Commit, Stretch]:
        identity = self._head.identity or self._leaves[0].hex()
        tree = self._head.tree.extended(self._leaves)
        note = sign_note(identity, tree.size, tree.root(), key, self._public)
        seal = seal_line(note)
        after = Head(identity, tree, self._parent, self.keyring, self._start, note)
        return (
            Commit(self._start, tree.size, b"\n".join([*self._lines, b""]), seal + b"\n"),
            Stretch(self._head, after, self.records, self._lines, self._leaves, {tree.size: seal}),
        )
