"""The log as SQL tables. They are built in memory for each query, and only those that it names."""

import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson
from msgspec import Struct

from eventlog.audit.history import History, time_of
from eventlog.audit.incidents import evidence_lines, reset_in
from eventlog.audit.readable import Readable
from eventlog.audit.saving import save
from eventlog.audit.standing import known_shards, standing
from eventlog.cache.index import Index
from eventlog.errors import BadInput
from eventlog.events import CheckpointSaved, CursorReset
from eventlog.host.feedback import Progress
from eventlog.log.core import LogCore
from eventlog.shardset import format_shards
from eventlog.state.artifacts import newest_artifact
from eventlog.state.datasets import uri_of
from eventlog.state.lineage import newest_checkpoint
from eventlog.state.weights import label
from eventlog.text import printable, shorten

MAX_ROWS = 2_000_000
_WIDEST_COLUMN = 60
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}

Row = tuple[object, ...]
Fill = Callable[[History], Iterable[Row]]
_TABLES: dict[str, tuple[dict[str, type], Fill]] = {}


class Rows(Struct, Readable, frozen=True):
    columns: list[str]
    rows: list[Row]

    def records(self) -> list[dict[str, object]]:
        """Each row by column name, as pandas takes them. A repeated name gets a number."""
        names: list[str] = []
        for name in self.columns:
            while name in names:
                name += f"_{len(names) + 1}"
            names.append(name)
        return [dict(zip(names, row, strict=True)) for row in self.rows]

    def lines(self) -> Iterator[str]:
        table = [
            ["" if cell is None else printable(str(cell)) for cell in row]
            for row in (self.columns, *self.rows)
        ]
        widths = [min(max(map(len, c)), _WIDEST_COLUMN) for c in zip(*table, strict=True)]
        table.insert(1, ["-" * width for width in widths])
        return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def columns_by_table() -> dict[str, list[str]]:
    return {name: list(columns) for name, (columns, _) in _TABLES.items()}


def run_query(log: LogCore, query: str, parameters: Sequence[Any] | Mapping[str, Any]) -> Rows:
    wanted = [name for name in _TABLES if name in query.lower()]
    with closing(log.query(lambda index: _build(index, wanted))) as connection:
        connection.execute("pragma query_only = on")
        connection.set_authorizer(_allow_reading)
        connection.set_progress_handler(lambda: None, 100_000)  # lets Ctrl-C in
        try:
            cursor = connection.execute(query, parameters)
            rows = cursor.fetchmany(MAX_ROWS + 1)
        except (sqlite3.Error, ValueError, OverflowError, MemoryError) as error:
            raise _failed(error) from None
    if cursor.description is None:
        raise BadInput("the query is empty", "Try: select * from runs")
    if len(rows) > MAX_ROWS:
        raise BadInput(
            f"the result has more than the limit of {MAX_ROWS:,} rows",
            "Add a LIMIT, or use --save and query that database.",
        )
    rows = [tuple(c.hex() if isinstance(c, bytes) else c for c in row) for row in rows]
    return Rows([column[0] for column in cursor.description], rows)


def save_tables(log: LogCore, path: str) -> dict[str, int]:
    if os.path.isfile(path) and os.path.getsize(path) and not _holds_only_our_tables(path):
        raise BadInput(
            f"{path} holds something besides evlog's tables", "Choose another file, or delete it."
        )
    with closing(log.query(lambda index: _build(index, list(_TABLES)))) as connection:
        save(log, path, connection.serialize())
        return {n: connection.execute(f"select count(*) from {n}").fetchone()[0] for n in _TABLES}


def _holds_only_our_tables(path: str) -> bool:
    address = f"{Path(path).absolute().as_uri()}?immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as old:
        return {name for (name,) in old.execute("select name from sqlite_master")} == {*_TABLES}
    return False


def _build(index: Index, wanted: list[str]) -> sqlite3.Connection:
    from sqlite_utils import Database

    history, connection = History(index), sqlite3.connect(":memory:")
    database = Database(connection, execute_plugins=False)
    for name, (columns, fill) in _TABLES.items():
        database.create_table(name, columns)
        if name in wanted:
            with connection:
                marks = ", ".join("?" * len(columns))
                connection.executemany(f"insert into {name} values ({marks})", fill(history))
    return connection


def _allow_reading(action: int, first: str | None, *_: str | None) -> int:
    # SQLite asks to update its schema table when a query first uses json_each. It writes nothing.
    is_harmless = (action, first) in (
        (sqlite3.SQLITE_UPDATE, "sqlite_master"),
        (sqlite3.SQLITE_PRAGMA, "table_info"),
    )
    return sqlite3.SQLITE_OK if action in _READING or is_harmless else sqlite3.SQLITE_DENY


def _failed(error: Exception) -> BaseException:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_INTERRUPT":
        return KeyboardInterrupt()
    if name in ("SQLITE_AUTH", "SQLITE_READONLY") or "not authorized" in str(error):
        return BadInput("a query may only read", "Use SELECT. `evlog append` adds to the log.")
    return BadInput(
        f"the query failed: {shorten(str(error), 200)}", "`evlog sql` lists the tables and columns."
    )


def _table(name: str, columns: str) -> Callable[[Fill], Fill]:
    """`columns` are names in the order of each row. Those that end in `#` hold integers."""
    kinds: dict[str, type] = {c.rstrip("#"): int if c[-1] == "#" else str for c in columns.split()}
    return lambda fill: _TABLES.setdefault(name, (kinds, fill))[1]


def _text(time: datetime | None) -> str | None:
    return None if time is None else time.astimezone(UTC).isoformat("T", "microseconds")[:-6] + "Z"


@_table("events", "seq# id type time recorded signer imported dataset shards run summary data")
def _events(history: History) -> Iterator[Row]:
    for entry in history.entries():
        about, recorded = entry.subject.shards, _text(entry.time)
        dataset = next(iter(about)) if len(about) == 1 else None
        yield (
            entry.seq,
            entry.id,
            entry.type,
            _text(time_of(entry)) if entry.imported else recorded,
            recorded,
            entry.signer,
            entry.imported and entry.imported.source,
            dataset,
            dataset and (format_shards(about[dataset], None) or None),
            entry.subject.run,
            entry.summary(),
            orjson.dumps(orjson.loads(entry.line)["data"]).decode(),
        )


@_table("shards", "dataset shard# state ready# held_out# times_consumed# location sha256 bytes#")
def _shards(history: History) -> Iterator[Row]:
    ledger = history.ledger
    times = Counter((use.dataset, use.shard) for use in history.uses if not use.partial)
    for name, dataset in ledger.datasets.items():
        shards = known_shards(ledger, dataset)
        ready, states = dataset.only_ready(shards), standing(ledger, dataset, shards).items()
        with Progress("Listing shards", len(shards)) as progress:
            for shard in shards:
                file = newest_artifact(ledger, name, shard) if dataset.stored else None
                yield (
                    name,
                    shard,
                    next(state for state, members in states if shard in members),
                    shard in ready,
                    shard in dataset.held_out,
                    times[name, shard],
                    (file and (file.path or file.uri)) or uri_of(dataset, shard),
                    file and file.sha256,
                    file and file.bytes,
                )
                progress.advance()


@_table("uses", "run dataset shard# pass# partial# reuse claimed# seq#")
def _uses(history: History) -> Iterator[Row]:
    for u in history.uses:
        yield u.run, u.dataset, u.shard, u.in_pass, u.partial, u.reuse, u.claimed, u.seq


@_table(
    "resets",
    "seq# dataset pass# from_shard# to_shard# shards reason cause evidence time signer imported",
)
def _resets(history: History) -> Iterator[Row]:
    for reset in map(reset_in, history.entries(CursorReset)):
        yield (
            reset.seq,
            reset.dataset,
            reset.pass_,
            reset.from_,
            reset.to,
            format_shards(reset.shards, None),
            reset.reason,
            reset.cause,
            "\n".join(evidence_lines(reset.evidence)) or None,
            _text(reset.time),
            reset.signer,
            reset.imported and reset.imported.source,
        )


@_table(
    "runs",
    "run seq# imported# resumed_from shards# checkpoint step# tokens# "
    "code_commit config_sha256 seed",
)
def _runs(history: History) -> Iterator[Row]:
    ledger = history.ledger
    for name, run in ledger.runs.items():
        newest, parent, launch = newest_checkpoint(ledger, run), run.parent, run.provenance
        yield (
            name,
            run.seq,
            run.imported,
            parent and parent.run + (f"@#{parent.checkpoint}" if parent.checkpoint else ""),
            sum(len(dataset.consumed.get(name, ())) for dataset in ledger.datasets.values()),
            newest and label(newest),
            newest and newest.step,
            newest and newest.tokens,
            launch and launch.code_commit,
            launch and launch.config_sha256,
            launch and launch.seed,
        )


@_table("checkpoints", "checkpoint seq# run step# tokens# path digest abandoned# asserted# time")
def _checkpoints(history: History) -> Iterator[Row]:
    for entry in history.entries(CheckpointSaved):
        saved = history.ledger.checkpoints[entry.seq]
        yield (
            label(saved),
            saved.seq,
            saved.run,
            saved.step,
            saved.tokens,
            saved.path,
            saved.digest,
            saved.seq in history.ledger.abandoned,
            saved.asserted,
            _text(time_of(entry)),
        )
