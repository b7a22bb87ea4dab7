"""An export file, read as a store."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial

from eventlog.chain.head import Commit, Head
from eventlog.chain.seal import seal_line
from eventlog.errors import DamagedLog, StoreError
from eventlog.stores.base import Store

_BLOCK_BYTES = 1 << 20
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class ExportFile(Store):
    def __init__(self, path: str) -> None:
        self.url = path
        self.location = None

    def create(self) -> None:
        raise StoreError(
            f"{self.url} is a file, and an export cannot be written to",
            "`evlog clone EXPORT DIR` makes a log from an export.",
        )

    def append(self, commits: Sequence[Commit]) -> None:
        self.create()

    def read(self, head: Head) -> Iterator[bytes]:
        try:
            with open(self.url, "rb") as file:
                lines = iter(partial(file.readline, _BLOCK_BYTES), b"")
                if head.size:
                    seal = seal_line(head.note) + b"\n"
                    yield seal if seal in lines else b""
                else:
                    yield self._unchanged(next(lines, b""))
                yield from iter(partial(file.read, _BLOCK_BYTES), b"")
        except OSError as error:
            raise StoreError(f"cannot read {self.url}: {error.strerror}") from None

    def _unchanged(self, first_line: bytes) -> bytes:
        if first_line.startswith(_MARKS) or first_line.endswith(b"}\r\n"):
            raise DamagedLog(
                "the log is damaged at event 0: line 1 was saved with a byte-order mark, "
                "another encoding or CRLF, and signatures cover the exact bytes",
                "Write it with `evlog export -o FILE`, and copy it as a binary file.",
                0,
            )
        return first_line
