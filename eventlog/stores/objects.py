"""A log as immutable objects, over create, get and list: the directory and S3 stores.

    evlog-store.txt                                 says what this place is
    sealed/000001/23/45/000001234567.jsonl          the commit that starts at event 1,234,567
    packs/000001/23/000001234500.jsonl              a copy of one folder of sealed/

Only one writer can create the object that starts where the log ends. Packs spare a blank
machine a request for each commit, and can be deleted.
"""

import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from itertools import chain, groupby, islice, takewhile

from eventlog.chain.head import Commit, Head
from eventlog.chain.seal import seal_line
from eventlog.errors import DamagedLog, StoreError
from eventlog.stores.base import Conflict, Store, Unavailable

MARKER = "evlog-store.txt"
PIECE_BYTES = 2 << 20

_MARKER_TEXT = b"An evlog store, layout 1. Never change, move or delete anything under sealed/.\n"
_SEALED, _PACKS = "sealed", "packs"
_FOLDER_EVENTS = 100
_WORTH_PACKING = 4
_WORTH_THREADS = 4
_SEAL_BYTES = 512
_LAST_SEAL = rb'\n\{"seal":"[^\\]*\\n([0-9]{1,12})\\n[^\n]*\n\Z'

Pieces = Generator[bytes, None, int]
"""Export bytes. The generator returns the size of the log where they end."""
Watch = Callable[[int, bytes], None] | None


class Bucket(ABC):
    """Named objects that never change. Its methods may be called from several threads."""

    readers: int
    """How many gets are worth making at once."""
    shared_bytes: int
    """Commits that are copied together share an object, up to this size."""

    @abstractmethod
    def create(self, objects: Mapping[str, bytes]) -> int:
        """Make objects in one folder appear, in order, each whole and durable.

        It stops at the first name that is taken, and returns how many it made.
        """

    @abstractmethod
    def get(self, name: str, offset: int = 0) -> bytes | None:
        """Up to PIECE_BYTES, from the end if `offset` is negative. None if there is no object."""

    @abstractmethod
    def list(self, folder: str, after: str) -> Iterator[str]:
        """The names at any depth in a folder that sort after a name, in order."""

    def prepare(self) -> None:  # noqa: B027
        """Make the place, where that is evlog's to do."""

    def close(self) -> None:  # noqa: B027
        """As `Store.close`."""


class ObjectStore(Store):
    def __init__(self, bucket: Bucket, url: str, location: str) -> None:
        self.url, self.location = url, location
        self._bucket = bucket
        self._end: int | None = None
        """Where the log ended when it was last read or written."""
        self._trusts_packs, self._has_read_pack = True, False

    def create(self) -> None:
        mark = partial(self._bucket.create, {MARKER: _MARKER_TEXT})
        try:
            self._bucket.prepare()
            is_exclusive = not (mark() and mark())
        except StoreError as error:
            if isinstance(error, Unavailable) or self._tail(0) is None:
                raise
            return  # someone who may only read is joining the log
        if not is_exclusive:
            raise StoreError(
                f"{self.url} does not honour conditional writes: it let one name be created "
                "twice, so two writers could overwrite each other",
                "Upgrade the server, or use another store.",
            )

    def read(self, head: Head) -> Iterator[bytes]:
        self._end, position = None, head.size
        if head.size:
            if not (first := self._from_seal(head)):
                return
            yield first
            position = _size_at_end(b"\n" + first, position)
        starts = self._starts(_SEALED, position)
        near = list(islice(starts, _FOLDER_EVENTS + 1))
        starts = chain(near, starts)
        is_far = self._trusts_packs and len(near) > _FOLDER_EVENTS
        if is_far and (packed := (yield from self._packed(position))):
            position, starts = packed, self._starts(_SEALED, packed)
        self._end = yield from self._sealed(position, starts)

    @contextmanager
    def originals(self) -> Iterator[Iterator[bytes]]:
        """The export without the help of packs. Once it has passed, each is held against it."""
        packs = list(self._starts(_PACKS, 0))
        folders = {_folder(start): sha256() for start in packs}

        def watch(start: int, piece: bytes) -> None:
            if digest := folders.get(_folder(start)):
                digest.update(piece)

        yield self._sealed(0, self._starts(_SEALED, 0), watch=watch)
        for start, piece in self._fetch(_PACKS, packs):
            copy = sha256(b"".join(self._pieces(_PACKS, start, piece or b"")))
            if piece is not None and copy.digest() != folders[_folder(start)].digest():
                raise DamagedLog(
                    f"{_name(_PACKS, start)} at {self.url} is not a copy of the commits from "
                    f"event {start}",
                    "sealed/ has none of those commits, so keep this pack: it may be their only "
                    "copy. Its lines continue the log's export."
                    if folders[_folder(start)].digest() == sha256().digest()
                    else "If no commit was lost, delete it: packs only speed up reading.",
                    start,
                )

    def stop_using_copies(self) -> bool:
        had_read, self._trusts_packs, self._has_read_pack = self._has_read_pack, False, False
        return had_read

    def append(self, commits: Sequence[Commit]) -> None:
        if self._end != commits[0].start:
            deque(self.read(Head()), maxlen=0)
            if self._end != commits[0].start:
                raise Conflict
        for folder, run in groupby(commits, lambda commit: _folder(commit.start)):
            objects, self._end = _objects(run, self._bucket.shared_bytes), None
            self._create(objects)
            last = max(objects)
            self._end = _size_at_end(objects[last], last)
            if _folder(self._end) > folder:
                with suppress(StoreError):
                    self._pack(last, objects[last])

    def close(self) -> None:
        self._bucket.close()

    def _create(self, objects: dict[int, bytes]) -> None:
        starts = list(objects)
        while starts:
            made = self._bucket.create({_name(_SEALED, start): objects[start] for start in starts})
            # A request that was repeated on the way loses the race to itself.
            for taken in starts[made : made + 1]:
                if self._tail(taken) != objects[taken][-_SEAL_BYTES:]:
                    raise Conflict
            starts = starts[made + 1 :]

    def _from_seal(self, head: Head) -> bytes:
        """The object that holds a head's seal, from that seal on. Empty if there is none."""
        seal = seal_line(head.note) + b"\n"
        if (self._tail(head.commit) or b"").endswith(seal):
            return seal
        starts = list(self._starts(_SEALED, _folder(head.commit), head.commit + 1))
        shared = self._bucket.get(_name(_SEALED, starts[-1])) if starts else None
        return b"".join((shared or b"").partition(seal)[1:])

    def _packed(self, position: int) -> Pieces:
        """From `position` to the end of the last pack. Returns 0 if there is none."""
        end = 0
        for start, piece in self._fetch(_PACKS, self._starts(_PACKS, position)):
            if piece and start >= position:
                if start > position:
                    yield from self._sealed(position, self._starts(_SEALED, position, start), start)
                self._has_read_pack = True
                position = end = yield from self._pieces(_PACKS, start, piece)
        return end

    def _sealed(
        self, position: int, starts: Iterable[int], stop: int | None = None, watch: Watch = None
    ) -> Pieces:
        """Every listed object. What follows a gap is passed on too, so that the gap is seen."""
        for start, piece in chain(self._fetch(_SEALED, starts), [(stop, None)]):
            # A listing is not a snapshot: it can miss an object, yet show the one after.
            while start is None or position < start:
                if (missed := self._bucket.get(_name(_SEALED, position))) is None:
                    break
                position = yield from self._pieces(_SEALED, position, missed, watch)
            if start is not None and piece is not None:
                position = yield from self._pieces(_SEALED, start, piece, watch)
        return position

    def _pieces(self, kind: str, start: int, piece: bytes, watch: Watch = None) -> Pieces:
        """An object, given its first piece. An empty one is a blank line, which is damage."""
        offset, tail, piece = 0, b"", piece or b"\n"
        while True:
            if watch:
                watch(start, piece)
            yield piece
            offset, tail = offset + len(piece), (tail + piece[-_SEAL_BYTES:])[-_SEAL_BYTES:]
            if len(piece) < PIECE_BYTES:
                return max(_size_at_end(tail, 0), start + 1)
            piece = self._bucket.get(_name(kind, start), offset) or b""

    def _fetch(self, kind: str, starts: Iterable[int]) -> Iterator[tuple[int, bytes | None]]:
        """The first piece of each object, in order, reading a bounded way ahead."""

        def get(start: int) -> tuple[int, bytes | None]:
            return start, self._bucket.get(_name(kind, start))

        starts = iter(starts)
        first = list(islice(starts, self._bucket.readers))
        if len(first) < _WORTH_THREADS:
            yield from map(get, chain(first, starts))
            return
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(self._bucket.readers) as pool:
            pending = deque(pool.submit(get, start) for start in first)
            while pending:
                pending.extend(pool.submit(get, start) for start in islice(starts, 1))
                yield pending.popleft().result()

    def _pack(self, last: int, content: bytes) -> None:
        """Copy the folder that the object at `last` has filled."""
        starts = list(self._starts(_SEALED, _folder(last), last))
        if len(starts) >= _WORTH_PACKING and len(content) < PIECE_BYTES:
            pack = b"".join([*self._sealed(starts[0], starts, last), content])
            self._bucket.create({_name(_PACKS, starts[0]): pack})

    def _starts(self, kind: str, first: int, stop: int | None = None) -> Iterator[int]:
        """Where objects start, from `first` up to `stop`. Stray files are passed over."""
        names = self._bucket.list(kind, _name(kind, first).removesuffix(".jsonl"))
        starts = (
            int(digits)
            for name in names
            if (digits := name[-18:-6]).isdecimal() and name == _name(kind, int(digits))
        )
        return takewhile(lambda start: stop is None or start < stop, starts)

    def _tail(self, start: int) -> bytes | None:
        return self._bucket.get(_name(_SEALED, start), -_SEAL_BYTES)


def _name(kind: str, start: int) -> str:
    digits = f"{start:012}"
    hundreds = f"{digits[8:10]}/" if kind == _SEALED else ""
    return f"{kind}/{digits[:6]}/{digits[6:8]}/{hundreds}{digits}.jsonl"


def _folder(start: int) -> int:
    return start - start % _FOLDER_EVENTS


def _size_at_end(content: bytes, otherwise: int) -> int:
    """The size that the last line seals."""
    match = re.search(_LAST_SEAL, content[-_SEAL_BYTES:])
    return int(match[1]) if match else otherwise


def _objects(commits: Iterable[Commit], shared_bytes: int) -> dict[int, bytes]:
    """The content of each object, by its start."""
    objects: dict[int, bytes] = {}
    start = -1
    for commit in commits:
        content = commit.events + commit.seal
        if not objects or len(objects[start]) + len(content) > shared_bytes:
            start = commit.start
        objects[start] = objects.get(start, b"") + content
    return objects
