"""Where an authenticated log has got to, and the stretches by which it advances."""

from msgspec import Struct

from eventlog.chain.keyring import Keyring
from eventlog.chain.lines import NO_PARENT, Record
from eventlog.chain.merkle import Tree


class Head(Struct, frozen=True):
    """All that is needed to check, or to write, a log's next commit."""

    identity: str = ""
    tree: Tree = Tree()
    last_id: str = NO_PARENT
    keyring: Keyring = Keyring()
    commit: int = 0
    """The `seq` at which the newest commit starts."""
    note: str = ""
    """The newest seal."""
    unsealed_by: str | None = None
    """The signer, while a reader stands inside a commit that is too long to read at once."""

    @property
    def size(self) -> int:
        return self.tree.size


class Commit(Struct, frozen=True):
    """The bytes of events `start` to `size - 1`, and of their seal. Every line ends in 0x0A."""

    start: int
    size: int
    events: bytes
    seal: bytes


class Stretch(Struct, frozen=True):
    """Consecutive events that lead from one head to another.

    They are authentic once a stretch arrives whose `after.unsealed_by` is None. Until then,
    whatever is derived from them must stay private, and be dropped if reading fails.
    """

    before: Head
    after: Head
    records: list[Record]
    lines: list[bytes]
    leaves: list[bytes]
    seals: dict[int, bytes]
    """Each seal line, by the size that it seals."""

    def root_at(self, size: int) -> bytes:
        return self.before.tree.extended(self.leaves[: size - self.before.size]).root()

    def as_export(self) -> bytes:
        lines, done = [], 0
        for size, seal in self.seals.items():
            lines += [*self.lines[done : size - self.before.size], seal]
            done = size - self.before.size
        return b"\n".join([*lines, *self.lines[done:], b""])
