"""The store for many writers: a row a commit, added in a transaction under a lock.

Nothing outlives a transaction (no session lock, setting or prepared statement), so it works
behind a pooler such as PgBouncer.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from eventlog.chain.head import Commit, Head
from eventlog.errors import BadInput, StoreError
from eventlog.host import disk
from eventlog.masking import MASK
from eventlog.stores.base import Conflict, Store, Unavailable
from eventlog.stores.parts import parts_of
from eventlog.stores.urls import Address, keep_password, kept_password

_EXAMPLE = "Write it as postgresql://USER@HOST:PORT/DATABASE?log=NAME."
_PASSWORD = "set PGPASSWORD, or put it in ~/.pgpass."
_ROW_BYTES = 1 << 20
_PAGE_EVENTS = 2_000
# A server that vanishes is noticed within a minute.
_NETWORK = {"keepalives_idle": 20, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
_LOGIN_REFUSED = (
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|no such (?:database|"
    r"user)|permission denied|not permitted|invalid \w+ |certificate|does not support SSL"
)
_PASSING = psycopg.OperationalError, psycopg.InterfaceError, errors.IdleInTransactionSessionTimeout

_CREATE = """
    CREATE TABLE IF NOT EXISTS evlog_commits (
        log text COLLATE "C" NOT NULL,
        start bigint NOT NULL,
        size bigint NOT NULL,
        events bytea NOT NULL,
        seal bytea NOT NULL,
        PRIMARY KEY (log, start)
    )
"""
# A page of rows, then the start of the next page. A range is read by the index whatever the
# planner believes, where a LIMIT can sort the whole rest of a table that was just filled.
_READ = """
    SELECT start, CASE WHEN size > $4 THEN events || seal ELSE seal END
    FROM evlog_commits WHERE log = $1 AND start >= $2 AND start < $3
    UNION ALL SELECT min(start), NULL FROM evlog_commits WHERE log = $1 AND start >= $3
    ORDER BY 1 NULLS LAST
"""
_APPEND = """
    INSERT INTO evlog_commits (log, start, size, events, seal) SELECT $1, $2, $3, $4, $5
    WHERE $2 = coalesce(
        (SELECT size FROM evlog_commits WHERE log = $1 ORDER BY start DESC LIMIT 1), 0)
"""
_APPEND_MORE = "COPY evlog_commits (log, start, size, events, seal) FROM STDIN"
# A writer that vanishes while it holds the lock is cut off, and the others go on.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT pg_try_advisory_xact_lock({lock}),
        set_config('idle_in_transaction_session_timeout', '30s', true),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
# Waiters pass a gate one at a time, which gives the holder a short turn. A writer must check
# the others' signatures whenever the lock changes hands, so turns raise the total rate.
_QUEUE = """
    SAVEPOINT gate;
    SELECT pg_advisory_xact_lock({lock} + 1), pg_sleep(0.02);
    ROLLBACK TO gate;
    RELEASE gate;
    SELECT pg_advisory_xact_lock({lock})
"""


def from_url(url: str) -> "PostgresStore":
    return PostgresStore(Address.parse(url))


class PostgresStore(Store):
    def __init__(self, address: Address) -> None:
        options = address.options
        self._secrets = {
            "password": options.pop("password", address.password),
            "sslpassword": options.pop("sslpassword", ""),
        }
        address.scheme = "postgresql"
        self.url = str(address)
        self._log = options.pop("log", "default")
        if not re.fullmatch(r"[\w.@/-]{1,100}", self._log):
            raise BadInput("a log's name takes 1 to 100 letters, digits and _.@/-", _EXAMPLE)
        try:
            self._settings: dict[str, Any] = conninfo_to_dict(str(address))
        except (psycopg.Error, UnicodeError):  # its words would quote the URL
            raise BadInput("that is not a valid PostgreSQL URL", _EXAMPLE) from None
        self.location = f"postgresql://{_database(self._settings)}?log={self._log}"
        lock = _lock_number(self._log)
        self._begin, self._queue = _BEGIN.format(lock=lock), _QUEUE.format(lock=lock)
        self._cursor: psycopg.RawCursor[Any] | None = None

    def create(self) -> None:
        keep_password(self.url, self._secrets["password"], _PASSWORD)
        with self._session() as cursor:
            # Asked first, since even IF NOT EXISTS needs the right to create tables.
            if cursor.execute("SELECT to_regclass('evlog_commits')").fetchall() == [(None,)]:
                cursor.execute(f"SELECT pg_advisory_xact_lock({_lock_number('')}); {_CREATE}")

    def read(self, head: Head) -> Iterator[bytes]:
        start: int | None = head.commit
        while start is not None:
            stop = max(start, head.size) + _PAGE_EVENTS
            with self._session() as cursor:
                try:
                    cursor.execute(_READ, (self._log, start, stop, head.size), binary=True)
                except errors.UndefinedTable:
                    cursor.connection.rollback()
                    return
                *rows, (start, _) = cursor.fetchall()
            yield b"".join(piece or b"" for _, piece in rows)

    def append(self, commits: Sequence[Commit]) -> None:
        first, *rest = (
            (self._log, part.start, part.size, part.events, part.seal)
            for commit in commits
            for part in parts_of(commit, _ROW_BYTES)
        )
        with self._session() as cursor:
            if cursor.connection.info.transaction_status == TransactionStatus.IDLE:
                self._take_lock(cursor)
            try:
                if cursor.execute(_APPEND, first).rowcount != 1:
                    raise errors.UniqueViolation
            except errors.UniqueViolation:
                cursor.connection.rollback()
                raise Conflict from None
            if rest:
                with cursor.copy(_APPEND_MORE) as copy:
                    for row in rest:
                        copy.write_row(row)
            cursor.connection.commit()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Opens the transaction that `append` commits."""
        with self._session() as cursor:
            self._take_lock(cursor)
        try:
            yield
        finally:
            if self._cursor is not None:
                try:
                    self._cursor.connection.rollback()
                except psycopg.Error:
                    self.close()

    def close(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None

    def _take_lock(self, cursor: psycopg.RawCursor[Any]) -> None:
        cursor.execute(self._begin).nextset()
        if not cursor.fetchall()[0][0]:
            cursor.execute(self._queue)

    @contextmanager
    def _session(self) -> Iterator[psycopg.RawCursor[Any]]:
        """After any failure the connection is dropped, and its transaction and lock with it."""
        try:
            self._cursor = self._cursor or psycopg.RawCursor(self._connect())
            yield self._cursor
        except Conflict:
            raise
        except BaseException as error:
            is_login = self._cursor is None
            self.close()
            if isinstance(error, psycopg.Error):
                raise self._translated(error, is_login) from None
            raise

    def _connect(self) -> psycopg.Connection[Any]:
        self._secrets["password"] = self._secrets["password"] or kept_password(self.url)
        settings = {
            "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", 10),
            "fallback_application_name": "evlog",
            "client_encoding": "UTF8",
            **_NETWORK,
            **self._settings,
            **{name: secret for name, secret in self._secrets.items() if secret},
        }
        return psycopg.connect(autocommit=True, prepare_threshold=None, **settings)

    def _translated(self, error: psycopg.Error, is_login: bool) -> StoreError:
        why = str(error).strip().partition("\n")[0].removeprefix("connection failed: ")
        for secret in filter(None, self._secrets.values()):
            why = why.replace(secret, MASK)
        message = f"cannot use {self.url}: {' '.join(why.split())}"
        if is_login and re.search(_LOGIN_REFUSED, str(error)):
            return StoreError(
                message, f"Check the user and the database. For a password, {_PASSWORD}"
            )
        if isinstance(error, errors.DiskFull):
            return StoreError(message, "Make room on the server.")
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            return StoreError(
                message,
                "Reading needs SELECT on evlog_commits. Writing needs INSERT too, on the primary "
                "server, and the first `evlog init` needs CREATE on the schema.",
            )
        if isinstance(error, _PASSING):
            return Unavailable(message, "Check that the server is running and can be reached.")
        return StoreError(message, "Check that the table evlog_commits is evlog's own.")


def _lock_number(log: str) -> int:
    return int.from_bytes(sha256(f"evlog/{log}".encode()).digest()[:7])


def _database(settings: dict[str, Any]) -> str:
    """Names the database alike for every user, with what the URL leaves to the environment."""

    def setting(name: str, variable: str) -> str:
        return str(settings.get(name) or os.environ.get(variable, ""))

    host = setting("host", "PGHOST") or setting("service", "PGSERVICE")
    if not host or host.startswith("/"):
        host = f"{disk.host_name()}:{host}"
    name = setting("dbname", "PGDATABASE") or setting("user", "PGUSER")
    return f"{host}:{setting('port', 'PGPORT') or 5432}/{name}/{setting('options', 'PGOPTIONS')}"
