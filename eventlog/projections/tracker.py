"""Keeps a folder's state files up to date, and tells a stale file from a hand edit."""

import os
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import Literal

from eventlog.errors import Refused
from eventlog.host import disk
from eventlog.host.feedback import notice
from eventlog.host.home import file_name_for
from eventlog.projections.files import (
    StateFile,
    meaning_in,
    meaning_of,
    possible_files,
    state_files,
)
from eventlog.projections.registry import unpack
from eventlog.state.ledger import Ledger
from eventlog.text import quoted
from eventlog.workspace import FileNames

Condition = Literal["current", "stale", "missing", "edited"]

_RECENT_BYTES = 4096


class Tracker:
    """Each version of a file is recorded in `records` before it is put in place.

    A record is a line of the log's size, the digest of the bytes, and the digest of their meaning.
    """

    def __init__(self, root: str, records: str, names: FileNames) -> None:
        self.root = root
        self.names = names
        self._records = records

    def lock(self) -> AbstractContextManager[object]:
        os.makedirs(self._records, exist_ok=True)
        return disk.locked(os.path.join(self._records, "lock"))

    def written_at(self) -> int | None:
        """The log's size when the files were last written, or None if they never were."""
        text = disk.read_if_there(size_file(self._records))
        return None if text is None else int(text) if text.strip().isdigit() else 0

    def condition(self, file: StateFile, ledger: Ledger) -> Condition:
        content = self._read(file)
        if content is None:
            return "missing"
        if content == file.content(ledger, file.document(ledger)):
            return "current"
        return "edited" if self._is_hand_edit(file, content, ledger) else "stale"

    def hand_edits(self, ledger: Ledger) -> list[StateFile]:
        return [
            file
            for file in possible_files(ledger, self.names)
            if (content := self._read(file)) is not None
            and self._is_hand_edit(file, content, ledger)
        ]

    def refuse_hand_edits(self, ledger: Ledger, consequence: str) -> None:
        if edited := self.hand_edits(ledger):
            raise Refused(
                f"{', '.join(file.path for file in edited)} was edited by hand, so {consequence}",
                self.advice(edited[0]),
            )

    def advice(self, file: StateFile) -> str:
        path = quoted(os.path.relpath(os.path.join(self.root, file.path)))
        return f"Adopt the edit with `evlog import {path}`, or drop it with `evlog replay --force`."

    def refresh(self, ledger: Ledger) -> None:
        """Write the files that changed since they were last written, and never go backwards."""
        with self.lock():
            since = self.written_at()
            if since is None or since >= ledger.size:
                return
            for file in state_files(ledger, self.names, since):
                content = self._read(file)
                if content is not None and self._is_hand_edit(file, content, ledger):
                    notice(f"{file.path} was edited by hand, so it is left. {self.advice(file)}")
                else:
                    self.put(file, ledger)
            self.mark_written(ledger.size)

    def put(self, file: StateFile, ledger: Ledger) -> bool:
        """Bring one file up to date, under `lock`. Returns whether it had to be written."""
        document = file.document(ledger)
        content = file.content(ledger, document)
        self.remember(file, content, meaning_of(document), ledger.size)
        if self._read(file) == content:
            return False
        path = os.path.join(self.root, file.path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        disk.replace_file(path, content, via=".evlog.tmp")
        return True

    def accept(self, file: StateFile, content: bytes, meaning: str, ledger: Ledger) -> None:
        """Count an imported file as a version, and replace it if the files are kept up to date."""
        with self.lock():
            self.remember(file, content, meaning, ledger.size)
            written_at = self.written_at()
            is_kept = written_at is not None and written_at <= ledger.size
            if is_kept and file.changed is not None and self._read(file) == content:
                self.put(file, ledger)

    def mark_written(self, size: int) -> None:
        descriptor = os.open(size_file(self._records), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.pwrite(descriptor, b"%020d" % size, 0)
        finally:
            os.close(descriptor)

    def remember(self, file: StateFile, content: bytes, meaning: str | None, size: int) -> None:
        """Record that `content` is a version of this file, under `lock`."""
        digests = f" {_digest(content)} {meaning}".encode()
        if not self._history(file, _RECENT_BYTES).endswith(digests):
            with open(self._history_path(file), "ab") as history:
                history.write(b"\n%d%b" % (size, digests))
                history.flush()
                disk.sync(history.fileno())

    def recent_sizes(self, file: StateFile) -> list[int]:
        """The sizes of the log at which the file's last few dozen versions were written."""
        lines = self._history(file, _RECENT_BYTES).split(b"\n")[1:]
        return [int(size) for line in lines if (size := line.partition(b" ")[0]).isdigit()]

    def is_version(self, file: StateFile, content: bytes) -> bool:
        if _digest(content).encode() in self._history(file, _RECENT_BYTES):
            return True
        meaning = meaning_in(content)
        return meaning is not None and meaning.encode() in self._history(file)

    def _is_hand_edit(self, file: StateFile, content: bytes, ledger: Ledger) -> bool:
        if self.is_version(file, content):
            return False
        known = [file.document(ledger)]
        if file.kind == "registry":
            known += [unpack(ledger.layouts[seq]) for seq in ledger.registries[-64:]]
        return meaning_in(content) not in [meaning_of(document) for document in known]

    def _read(self, file: StateFile) -> bytes | None:
        return disk.read_if_there(os.path.join(self.root, file.path))

    def _history(self, file: StateFile, last_bytes: int | None = None) -> bytes:
        try:
            with open(self._history_path(file), "rb") as history:
                if last_bytes is not None:
                    history.seek(max(0, os.fstat(history.fileno()).st_size - last_bytes))
                return history.read()
        except FileNotFoundError:
            return b""

    def _history_path(self, file: StateFile) -> str:
        return os.path.join(self._records, file_name_for(file.path))


def size_file(records: str) -> str:
    return os.path.join(records, "size")


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]
