"""`evlog import`: tells what it was given, and adopts it in one commit."""

import os
import re
from typing import Any

from eventlog.errors import BadInput
from eventlog.host.userfiles import decode_text, json_start, parse_document, read_file
from eventlog.importers.adoption import Adoption, ImportResult, Options
from eventlog.importers.firsthand import FirstHand
from eventlog.importers.history import History
from eventlog.importers.lines import parse_history
from eventlog.importers.overlap import known_lines
from eventlog.importers.repository import read_repository
from eventlog.importers.rules import load_rules
from eventlog.importers.statefiles import (
    WHAT,
    Adopt,
    accept_as_version,
    read_state_file,
)
from eventlog.log.core import LogCore
from eventlog.log.statefiles import file_names
from eventlog.state.checks import require_reason
from eventlog.state.transaction import Transaction
from eventlog.stores import is_url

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
            lines = read_repository(path, file_names(log).registry)
            kind, adopt = "repository", _history(log, History(lines, load_rules(options.rules)))
        else:
            content = read_file(path)
            text = decode_text(content)
            if json_start(text) is None:
                kind, adopt = "history", _history(log, _history_in(path, text, options))
            else:
                document = _document(text)
                kind, adopt = read_state_file(log, path, text, document, options)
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
            accept_as_version(log, path, content, document)
        log.refresh_files()
    return result


def _document(text: str) -> Any:
    if re.match(r'\s*\{\s*"(?:type|seq)"[^\n]*\}\s*\n\s*\{', text):
        raise BadInput(
            "it holds events, one a line",
            "`evlog append` takes those, and `evlog clone` an export.",
        )
    return parse_document(text)


def _history_in(path: str, text: str, options: Options) -> History:
    if re.match(r"""\s*\[\s*(?:[\[{"\]]|\d+\s*[,\]]\s*(?:\d|$))""", text):
        raise BadInput("it is a JSON list", WHAT)
    if not (lines := parse_history(text, options.oldest_first)):
        raise BadInput("it is empty", WHAT)
    history = History(lines, load_rules(options.rules), may_turn=not options.oldest_first)
    if not any(history.matches) and not any(line.ref for line in lines):
        if re.search(r'(?m)^[ \t{]{0,20}"(?:usage|next_index|done)" ?:', text):
            raise BadInput("its JSON does not start at the top", "Remove the lines above it.")
        if path.lower().endswith(_NOT_HISTORIES):
            raise BadInput(
                "it is neither a JSON object nor a history with any line that evlog knows",
                f"{WHAT} `evlog diagnose` reads training logs.\n"
                "If it is a history, rename it to .txt.",
            )
    return history


def _history(log: LogCore, history: History) -> Adopt:
    log.query(lambda _: None)  # the index is built before the lock is taken
    return lambda adoption: history.adopt(adoption, log.query(known_lines))
