"""The default store: one SQLite file on a local disk."""

import errno
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import chain

from msgspec.structs import astuple

from eventlog.chain.head import Commit, Head
from eventlog.errors import DamagedLog, EvlogError, StoreError
from eventlog.host import disk
from eventlog.stores import schema
from eventlog.stores.base import Conflict, Store
from eventlog.stores.parts import parts_of
from eventlog.stores.turnstile import Turnstile
from eventlog.text import quoted

_ROW_BYTES = 1 << 20
_WAL_INDEX_BYTES = 32 << 10
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_READ = """
    SELECT CAST(ifnull(CASE WHEN size > ?1 THEN events || seal ELSE seal END, '') AS BLOB)
    FROM commits WHERE size >= ?1 ORDER BY size
"""
# If the log has grown, the seal is null and the row is ignored. INSERT … SELECT is far slower.
_APPEND = """
    INSERT OR IGNORE INTO commits (size, events, seal)
    VALUES (?2, ?3, CASE ?1 WHEN (SELECT coalesce(max(size), 0) FROM commits) THEN ?4 END)
"""


def from_url(url: str) -> "SqliteStore":
    return SqliteStore(os.path.abspath(url.partition("://")[2]))


class SqliteStore(Store):
    """Every write and WAL checkpoint happens under the turnstile."""

    def __init__(self, path: str) -> None:
        self._path = os.path.realpath(path)
        self.url = f"sqlite://{self._path}"
        self.location = f"{disk.host_name()}:{self._path}"
        self._connection: sqlite3.Connection | None = None
        self._turnstile: Turnstile | None = None
        self._inode = 0
        self._is_frozen = False
        self._has_schema = False

    def create(self) -> None:
        try:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            self._require_local()
            # Never opened if it exists: closing a descriptor would drop SQLite's own locks.
            with suppress(FileExistsError):
                os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            with self._open_turnstile():
                schema.migrate(self._connect(upgrade=False))
            disk.sync_folder(os.path.dirname(self._path))
        except (sqlite3.Error, OSError) as error:
            raise self._translated(error) from None
        finally:
            self.close()

    def read(self, head: Head) -> Iterator[bytes]:
        try:
            connection = self._connect()
            if not self._has_schema:
                return
            rows = connection.execute(_READ, (head.size,))
            try:
                yield from chain.from_iterable(rows)
            finally:
                with suppress(sqlite3.ProgrammingError):
                    rows.close()
        except (sqlite3.Error, OSError) as error:
            raise self._translated(error) from None

    def append(self, commits: Sequence[Commit]) -> None:
        rows = [part for commit in commits for part in parts_of(commit, _ROW_BYTES)]
        try:
            connection = self._connection or self._connect()
            if self._is_frozen:
                raise OSError(errno.ENOSPC, "its disk is full or read-only")
            with connection:
                if len(rows) > 1:
                    connection.execute("BEGIN IMMEDIATE")
                for row in rows:
                    if connection.execute(_APPEND, astuple(row)).rowcount != 1:
                        raise Conflict
        except (sqlite3.Error, OSError) as error:
            raise self._translated(error) from None

    def lock(self) -> AbstractContextManager[object]:
        if self._turnstile is not None:
            return self._turnstile
        try:
            self._connect()
            return self._open_turnstile()
        except (sqlite3.Error, OSError) as error:
            raise self._translated(error) from None

    def close(self) -> None:
        self._disconnect()
        if self._turnstile is not None:
            self._turnstile.close()
            self._turnstile = None

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _open_turnstile(self) -> Turnstile:
        if self._turnstile is None:
            self._require_local()
            if not os.access(self._path, os.W_OK):
                raise StoreError(f"{self._path} is read-only", "Ask its owner for write access.")
            self._turnstile = Turnstile(self._path)
        return self._turnstile

    def _connect(self, upgrade: bool = True) -> sqlite3.Connection:
        inode = os.stat(self._path).st_ino
        if self._connection is not None:
            if inode == self._inode and self._has_schema and not self._is_frozen:
                return self._connection
            self._disconnect()
        # Reading a WAL database writes a file beside it. Where that is impossible and the WAL
        # holds nothing, the database is read as it stands.
        folder = os.path.dirname(self._path)
        is_writable = os.access(folder, os.W_OK) and os.access(self._path, os.W_OK)
        self._is_frozen = not (is_writable and _has_room(folder)) and not _size(f"{self._path}-wal")
        escaped = self._path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
        connection = sqlite3.connect(
            f"file:{escaped}?{'immutable=1' if self._is_frozen else 'mode=rw'}",
            uri=True,
            timeout=60,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            applied = schema.applied_migrations(connection, self._path)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")
            if upgrade and applied and len(applied) < len(schema.migration_files()):
                with self._open_turnstile():
                    schema.migrate(connection)
        except BaseException:
            connection.close()
            raise
        self._connection, self._inode, self._has_schema = connection, inode, bool(applied)
        return connection

    def _require_local(self) -> None:
        if not disk.is_local(self._path):
            folder = quoted(f"file://{os.path.dirname(self._path)}/commits")
            raise StoreError(
                f"{self._path} is on a {disk.file_system_of(self._path)} file system, "
                "where SQLite is not safe to write",
                f"Convert it to the directory store: evlog push {folder} --switch",
            )

    def _translated(self, error: sqlite3.Error | OSError) -> EvlogError:
        if isinstance(error, FileNotFoundError):
            return StoreError(f"there is no log at {self._path}", "Check the path.")
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            return DamagedLog(
                f"the database {self._path} is damaged: {error}",
                "`evlog export --salvage` saves what can be read, "
                "and `evlog restore SOURCE` puts a good copy in its place.",
            )
        return StoreError(
            f"cannot use {self._path}: {error.strerror if isinstance(error, OSError) else error}",
            "Check that the disk has room, and that you may write to the file and its folder.",
        )


def _has_room(folder: str) -> bool:
    room = os.statvfs(folder)
    free = room.f_bavail if os.geteuid() else room.f_bfree
    return not room.f_blocks or free * room.f_frsize >= _WAL_INDEX_BYTES


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0
