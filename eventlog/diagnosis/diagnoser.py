"""Streams output through the patterns, in bounded memory."""

import codecs
import copy
import os
from collections.abc import Callable

from eventlog.diagnosis.launch import Diagnosis, Launch
from eventlog.diagnosis.lines import REACH, every_line, last_lines, line_start, sampled_lines
from eventlog.errors import BadInput

BLOCK = 4 << 20  # Output is sampled a block at a time,
ENDING = 512 << 10  # except for its ending, of which every line is read.
_TAIL_BYTES = 64 << 10
_TAIL_LINES = 8


class Diagnoser:
    """Diagnoses output as it arrives. How it is cut into chunks never changes the result."""

    def __init__(self) -> None:
        self._launch = Launch()
        self._opening = b""
        self._utf16: codecs.IncrementalDecoder | None = None
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._pending += self._as_utf8(chunk)
        while len(self._pending) >= BLOCK + ENDING:
            del self._pending[: self._sample(self._launch, BLOCK)]

    def result(self) -> Diagnosis:
        """The diagnosis of the output so far. More can be fed afterwards."""
        launch = copy.deepcopy(self._launch)
        start = self._sample(launch, max(0, len(self._pending) - ENDING))
        for line in every_line(bytes(self._pending[start:])):
            launch.read(line)
        return launch.diagnosis()

    def tail(self) -> list[str]:
        """The last few clean lines."""
        return last_lines(bytes(self._pending[-_TAIL_BYTES:]), _TAIL_LINES)

    def _sample(self, launch: Launch, size: int) -> int:
        """Read the whole lines in `size` pending bytes, and return where to go on from."""
        cut = line_start(self._pending, size)
        # A cut through an overlong line is overlapped, so that no message falls in two.
        overlap = REACH if size - cut == REACH else 0
        block = bytes(memoryview(self._pending)[: cut + overlap])
        for line in sampled_lines(block, margin=overlap // 2):
            launch.read(line)
        return cut

    def _as_utf8(self, chunk: bytes) -> bytes:
        if (seen := len(self._opening)) < 2:
            self._opening += chunk[: 2 - seen]
            if self._opening in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                self._utf16 = codecs.getincrementaldecoder("utf-16")("replace")
                self._pending.clear()
                chunk = self._opening[:seen] + chunk
        if self._utf16:
            chunk = self._utf16.decode(chunk).encode()
        # A crash can leave a run of NULs, and UTF-16 without a mark is legible without them.
        return chunk.translate(None, b"\0") if b"\0" in chunk else chunk


def diagnose(
    path: str | os.PathLike[str], on_bytes: Callable[[int], None] | None = None
) -> Diagnosis:
    """Diagnose a log file of any size. `on_bytes` is given the size of each piece read."""
    diagnoser = Diagnoser()
    try:
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                diagnoser.feed(chunk)
                if on_bytes:
                    on_bytes(len(chunk))
    except OSError as error:
        raise BadInput(
            f"Cannot read {os.fspath(path)!r}: {error.strerror}.",
            hint="Give the path of the file that holds the job's output.",
        ) from error
    return diagnoser.result()
