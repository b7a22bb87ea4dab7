"""`evlog import`: tells what it was given, and adopts it in one commit."""

import json
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from eventlog.chain.lines import Imported
from eventlog.errors import BadInput
from eventlog.events import CursorMoved, ShardsReady
from eventlog.events.codec import captured_text
from eventlog.host.userfiles import decode_text, json_start, parse_document, read_file
from eventlog.importers import smallfiles
from eventlog.importers.adoption import Adoption, ImportResult, Options
from eventlog.importers.firsthand import FirstHand
from eventlog.importers.history import History
from eventlog.importers.lines import parse_history
from eventlog.importers.overlap import known_lines
from eventlog.importers.registry import adopt_registry, checked_registry, version_of
from eventlog.importers.repository import read_repository
from eventlog.importers.rules import load_rules
from eventlog.log.core import LogCore
from eventlog.projections.files import Kind, StateFile, meaning_of, possible_files
from eventlog.projections.jsonstyle import detect_style
from eventlog.shardset import ShardSet
from eventlog.state.checks import require_reason
from eventlog.state.fold import fold
from eventlog.state.ledger import Dataset, Ledger, nfc
from eventlog.state.transaction import Transaction
from eventlog.stores import is_url
from eventlog.text import shorten
from eventlog.workspace import FileNames

T = TypeVar("T")
Adopt = Callable[[Adoption], object]

_WHAT = "evlog imports a registry, a cursor or ready file, a history, or a git repository."
_NOT_HISTORIES = (
    ".json",
    ".jsonl",
    ".yaml",
    ".yml",
    ".toml",
    ".csv",
    ".py",
    ".log",
    ".out",
    ".err",
)


def import_source(log: LogCore, path: str, options: Options, preview: bool) -> ImportResult:
    if options.prune:
        if options.reason is None:
            raise BadInput("--prune needs --reason", "Say why those shards are being taken back.")
        require_reason(options.reason, "--prune")
    if is_url(path):
        raise BadInput("evlog imports from this machine only", "Download or `git clone` it first.")
    source = os.path.basename(os.path.abspath(path)) if path != "-" else "standard input"
    content, document = b"", None
    try:
        if os.path.isdir(path):
            lines = read_repository(path, _names(log).registry)
            kind, adopt = "repository", _history(log, History(lines, load_rules(options.rules)))
        else:
            content = read_file(path)
            text = decode_text(content)
            if json_start(text) is None:
                kind, adopt = "history", _history(log, _history_in(path, text, options))
            else:
                document = _document(text)
                kind, adopt = _state_file(log, path, text, document, options)
    except BadInput as error:
        error.message = error.message if path in error.message else f"{path}: {error.message}"
        raise

    def work(transaction: Transaction) -> ImportResult:
        adoption = Adoption(transaction, FirstHand(log), source, options)
        adopt(adoption)
        return adoption.result(path, kind, preview)

    if preview:
        return log.preview(work)
    with log.mutex:
        result, _ = log.transact(work, refresh=False)
        if document is not None:
            _accept_as_version(log, path, content, document)
        log.refresh_files()
    return result


def _names(log: LogCore) -> FileNames:
    return log.workspace.settings.files if log.workspace else FileNames()


def _document(text: str) -> Any:
    if re.match(r'\s*\{\s*"(?:type|seq)"[^\n]*\}\s*\n\s*\{', text):
        raise BadInput(
            "it holds events, one a line",
            "`evlog append` takes those, and `evlog clone` an export.",
        )
    return parse_document(text)


def _history_in(path: str, text: str, options: Options) -> History:
    if re.match(r"""\s*\[\s*(?:[\[{"\]]|\d+\s*[,\]]\s*(?:\d|$))""", text):
        raise BadInput("it is a JSON list", _WHAT)
    if not (lines := parse_history(text, options.oldest_first)):
        raise BadInput("it is empty", _WHAT)
    history = History(lines, load_rules(options.rules), may_turn=not options.oldest_first)
    if not any(history.matches) and not any(line.ref for line in lines):
        if re.search(r'(?m)^[ \t{]{0,20}"(?:usage|next_index|done)" ?:', text):
            raise BadInput("its JSON does not start at the top", "Remove the lines above it.")
        if path.lower().endswith(_NOT_HISTORIES):
            raise BadInput(
                "it is neither a JSON object nor a history with any line that evlog knows",
                f"{_WHAT} `evlog diagnose` reads training logs.\n"
                "If it is a history, rename it to .txt.",
            )
    return history


def _history(log: LogCore, history: History) -> Adopt:
    log.query(lambda _: None)  # the index is built before the lock is taken
    return lambda adoption: history.adopt(adoption, log.query(known_lines))


def _state_file(
    log: LogCore, path: str, text: str, document: Any, options: Options
) -> tuple[str, Adopt]:
    kind = smallfiles.kind_of(document)
    if kind is None:
        raise BadInput("this JSON has no `usage`, `next_index` or `done`", _WHAT)
    own = log.read(lambda ledger: _own_file(log, ledger, path))
    if kind == "registry":
        checked, style = checked_registry(document), detect_style(text[json_start(text) or 0 :])
        written = _written(log, own, version_of)
        log.query(lambda _: None)
        tracker = log.tracker()
        is_edit = bool(written and own and tracker and not tracker.is_version(own, text.encode()))
        return kind, lambda adoption: adopt_registry(
            adoption, checked, style, written, is_edit=is_edit
        )
    name = log.read(lambda ledger: _owner(ledger, path, own, options))
    return f"{kind} file", _small_file(log, kind, name, document, own)


def _small_file(log: LogCore, kind: Kind, name: str, document: Any, own: StateFile | None) -> Adopt:
    """A file that was imported before adds nothing, unless the log has been written over it."""
    is_cursor = kind == "cursor"
    value: Any = smallfiles.cursor_in(document) if is_cursor else smallfiles.ready_in(document)
    others = {key: item for key, item in document.items() if smallfiles.KEYS.get(key) != kind}
    stamp = json.dumps({"next_index": value}) if is_cursor else f"ready list {meaning_of(document)}"
    stamp = captured_text(f"{stamp} with {json.dumps(others)}") if others else stamp

    def held(ledger: Ledger) -> Any:
        dataset = ledger.datasets.get(name) or Dataset(name)
        return dataset.cursor if is_cursor else ShardSet(dataset.ready or ())

    written = _written(log, own, held)
    stamps = log.query(
        lambda index: [
            entry.imported.text
            for entry in index.entries(index.imported() & index.of_dataset(name))
            if entry.imported and (entry.imported.text or "").startswith(stamp[:11])
        ]
    )

    def adopt(adoption: Adoption) -> None:
        adoption.reading.append(f"of the dataset {name}")
        is_repeat = stamp in (stamps[-1:] if is_cursor else stamps) and not written
        is_stale = not others and value in written and (not is_cursor or value <= written[0])
        if (is_repeat or is_stale) and not (adoption.options.prune or adoption.options.reason):
            return
        dataset = adoption.dataset(name)
        adoption.origin, size = Imported(adoption.origin.source, stamp), adoption.ledger.size
        if not is_cursor:
            nearest = min(written, key=lambda old: len(old ^ value), default=None)
            smallfiles.adopt_ready(adoption, dataset, value, None if is_stale else nearest)
        elif value != dataset.cursor or not dataset.cursor_changed:
            smallfiles.adopt_cursor(adoption, dataset, value, written[0] if written else None)
        # With no change to record, the stamp is still needed: for the next import, or the keys.
        if adoption.ledger.size == size and (
            others or (is_cursor and stamps[-1:] not in ([], [stamp]))
        ):
            adoption.write(
                CursorMoved(name, dataset.cursor) if is_cursor else ShardsReady(name, [])
            )
        if others:
            adoption.warn(
                f"the file that evlog writes has no {shorten(', '.join(others), 80)}. "
                f"`evlog show {adoption.ledger.size - 1}` keeps what this one said"
            )

    return adopt


def _owner(ledger: Ledger, path: str, own: StateFile | None, options: Options) -> str:
    if options.datasets:
        return nfc(smallfiles.only_dataset(options.datasets, "it"))
    named = (own and own.dataset) or smallfiles.dataset_of_file(path, ledger.datasets)
    if not named and (stray := smallfiles.stray_name(path)):
        raise BadInput(
            f"its name speaks of {stray!r}, which is no dataset of this log",
            "Say whose it is with --dataset NAME.",
        )
    return named or smallfiles.only_dataset(list(ledger.datasets), "it")


def _own_file(log: LogCore, ledger: Ledger, path: str) -> StateFile | None:
    """The workspace's state file at `path`, if it is one."""
    if log.workspace is None:
        return None
    relative = log.workspace.relative(path)
    return next((f for f in possible_files(ledger, _names(log)) if f.path == relative), None)


def _written(log: LogCore, own: StateFile | None, look: Callable[[Ledger], T]) -> list[T]:
    """What a state file held each of the last times that it was written, newest first."""
    tracker = log.tracker()
    if own is None or tracker is None or tracker.written_at() is None:
        return []
    sizes = sorted(set(tracker.recent_sizes(own)))

    def attempt() -> list[T]:
        ledger, found = Ledger(), []
        for stretch in log.follower.read_all(every_seal=False):
            start = stretch.before.size
            for size in (size for size in sizes if start < size <= stretch.after.size):
                fold(ledger, stretch.records[ledger.size - start : size - start])
                found.append(look(ledger))
            fold(ledger, stretch.records[ledger.size - start :])
        return found[::-1]

    with log.mutex:
        return log.follower.patiently(attempt)


def _accept_as_version(log: LogCore, path: str, content: bytes, document: Any) -> None:
    """An adopted file is no longer a hand edit, so it may be brought up to date."""

    def accept(ledger: Ledger) -> None:
        if (own := _own_file(log, ledger, path)) is not None:
            log.start_tracker().accept(own, content, meaning_of(document), ledger)

    log.read(accept)
