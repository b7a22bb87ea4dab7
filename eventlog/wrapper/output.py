"""Passes a command's output on as it comes, and keeps all of it as evidence."""

import codecs
import os
import select
import sys
import termios
from contextlib import suppress
from hashlib import sha256
from threading import Thread
from time import monotonic
from typing import TextIO

from eventlog.diagnosis import Diagnoser
from eventlog.events import Evidence
from eventlog.host.feedback import notice
from eventlog.training.exceptions import masked_lines

_CHUNK_BYTES = 1 << 16
_LAST_CHUNKS = 64
_TAIL_LINES = 5


class Transcript:
    """Both streams in one private file, and their diagnosis. A full disk only cuts it short."""

    def __init__(self, path: str) -> None:
        self.path: str | None = None
        self.diagnoser = Diagnoser()
        self._digest = sha256()
        self._file: int | None = None
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            self.path = path
        except OSError as error:
            notice(f"the output cannot be kept in {path}: {error.strerror}")

    def add(self, chunk: bytes) -> None:
        self.diagnoser.feed(chunk)
        try:
            while chunk and self._file is not None:
                written = os.write(self._file, chunk)
                self._digest.update(chunk[:written])
                chunk = chunk[written:]
        except OSError as error:
            self.close()
            notice(f"{self.path} stops here, and training goes on: {error.strerror}")

    def diagnose_afresh(self) -> None:
        """For the next command, whose failure the output so far does not explain."""
        self.diagnoser = Diagnoser()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)

    def evidence(self, name: str | None) -> Evidence:
        """The lines that show the cause or, if none does, the last few."""
        found = self.diagnoser.result()
        tail = self.diagnoser.tail() if found.cause in ("unknown", "none") else []
        lines = [*masked_lines(found.evidence), *masked_lines(tail)[-_TAIL_LINES:]]
        digest = self._digest.hexdigest() if self.path else None
        return Evidence(
            list(dict.fromkeys(lines)), found.progress, found.step, found.total, name, digest
        )


class _Channel:
    """From the command to one of our streams: a pipe or, if that is a terminal, another one."""

    def __init__(self, stream: TextIO) -> None:
        self._stream: TextIO | None = stream
        self._target = _descriptor_of(stream)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._is_terminal = False
        if self._target is not None and os.isatty(self._target):
            with suppress(OSError):
                self.source, self.inlet = os.openpty()
                self._is_terminal = True
        if self._is_terminal:
            modes = termios.tcgetattr(self.inlet)
            modes[1] &= ~termios.OPOST  # the real terminal adds the carriage returns
            termios.tcsetattr(self.inlet, termios.TCSANOW, modes)
            self.resize()
        else:
            self.source, self.inlet = os.pipe()

    def resize(self) -> None:
        if self._is_terminal and self._target is not None:
            with suppress(termios.error):
                termios.tcsetwinsize(self.source, termios.tcgetwinsize(self._target))

    def read(self) -> bytes:
        try:
            return os.read(self.source, _CHUNK_BYTES)
        except OSError:
            return b""  # how Linux ends a terminal

    def write(self, chunk: bytes) -> None:
        """Once a write has failed, the rest is dropped: its reader has gone."""
        try:
            if self._stream is not None and self._target is None:
                self._stream.write(self._decoder.decode(chunk))
                self._stream.flush()
            while chunk and self._stream is not None and self._target is not None:
                try:
                    chunk = chunk[os.write(self._target, chunk) :]
                except BlockingIOError:
                    select.select([], [self._target], [])
        except (OSError, ValueError):
            self._stream = None


class Relay:
    """Carries one command's output. Give it `stdout` and `stderr`, then call `start`."""

    def __init__(self, transcript: Transcript, keep_stdout_clear: bool) -> None:
        self._transcript = transcript
        # Streams that end up in one place share a channel, which keeps their order.
        is_one = keep_stdout_clear or _is_same_file(sys.stdout, sys.stderr)
        streams = [sys.stderr] if is_one else [sys.stdout, sys.stderr]
        self._channels = [_Channel(stream) for stream in streams]
        self.stdout, self.stderr = self._channels[0].inlet, self._channels[-1].inlet
        self._heard: float | None = monotonic()
        self._is_ending = False
        self._thread = Thread(target=self._carry, daemon=True)
        for stream in streams:
            with suppress(OSError, ValueError):
                stream.flush()

    def start(self) -> None:
        for channel in self._channels:
            os.close(channel.inlet)
        self._thread.start()

    def silence(self) -> float:
        """Seconds since the last output. Waiting for a slow reader of ours does not count."""
        heard = self._heard
        return 0 if heard is None else monotonic() - heard

    def resize(self) -> None:
        for channel in self._channels:
            channel.resize()

    def finish(self) -> None:
        """Carry what is left, without waiting for a process that got away with a stream open."""
        self._is_ending = True
        self._thread.join()
        for channel in self._channels:
            os.close(channel.source)

    def _carry(self) -> None:
        channels, chunks_left = {each.source: each for each in self._channels}, _LAST_CHUNKS
        while channels and chunks_left > 0:
            is_ending = self._is_ending
            ready = select.select(list(channels), [], [], 0.1)[0]
            if is_ending:
                chunks_left = chunks_left - 1 if ready else 0
            for source in ready:
                if chunk := channels[source].read():
                    self._heard = None
                    channels[source].write(chunk)
                    self._transcript.add(chunk)
                    self._heard = monotonic()
                else:
                    del channels[source]


def _descriptor_of(stream: TextIO) -> int | None:
    """None for a stream that was put in the place of ours, as in a notebook."""
    return stream.fileno() if stream in (sys.__stdout__, sys.__stderr__) else None


def _is_same_file(one: TextIO, other: TextIO) -> bool:
    first, second = _descriptor_of(one), _descriptor_of(other)
    return first is not None and second is not None and os.path.sameopenfile(first, second)
