"""Imports a registry, cursor or ready file, knowing which versions of it evlog wrote."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

from eventlog.chain.lines import Imported
from eventlog.errors import BadInput
from eventlog.events import CursorMoved, ShardsReady
from eventlog.events.base import named
from eventlog.events.codec import captured_text
from eventlog.host.userfiles import json_start
from eventlog.importers import smallfiles
from eventlog.importers.adoption import Adoption, Options
from eventlog.importers.registry import adopt_registry, checked_registry, version_of
from eventlog.log.core import LogCore
from eventlog.log.statefiles import file_names
from eventlog.projections.files import Kind, StateFile, meaning_of, possible_files
from eventlog.projections.jsonstyle import detect_style
from eventlog.shardset import ShardSet
from eventlog.state.fold import fold
from eventlog.state.ledger import Dataset, Ledger, nfc
from eventlog.text import shorten

T = TypeVar("T")
Adopt = Callable[[Adoption], object]

WHAT = "evlog imports a registry, a cursor or ready file, a history, or a git repository."


def read_state_file(
    log: LogCore, path: str, text: str, document: Any, options: Options
) -> tuple[str, Adopt]:
    kind = smallfiles.kind_of(document)
    if kind is None:
        raise BadInput("this JSON has no `usage`, `next_index` or `done`", WHAT)
    own = log.read(lambda ledger: _own_file(log, ledger, path))
    if kind == "registry":
        checked, style = checked_registry(document), detect_style(text[json_start(text) or 0 :])
        written = _written(log, own, version_of)
        log.query(lambda _: None)  # the index is built before the lock is taken
        tracker = log.tracker()
        is_edit = bool(written and own and tracker and not tracker.is_version(own, text.encode()))
        return kind, lambda adoption: adopt_registry(
            adoption, checked, style, written, is_edit=is_edit
        )
    name = log.read(lambda ledger: _owner(ledger, path, own, options))
    return f"{kind} file", _small_file(log, kind, name, document, own, _saved_at(path))


def _saved_at(path: str) -> datetime:
    return datetime.fromtimestamp(os.path.getmtime(path), UTC) if path != "-" else datetime.now(UTC)


def _small_file(
    log: LogCore, kind: Kind, name: str, document: Any, own: StateFile | None, saved: datetime
) -> Adopt:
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
        is_meant = adoption.options.prune or adoption.options.reason
        if (is_repeat or is_stale) and not is_meant:
            return
        taken = value if written or is_meant else _unless_outdated(adoption, name, value, saved)
        if taken is None:
            return
        dataset = adoption.dataset(name)
        adoption.origin, size = Imported(adoption.origin.source, stamp), adoption.ledger.size
        if not is_cursor:
            nearest = min(written, key=lambda old: len(old ^ value), default=None)
            smallfiles.adopt_ready(adoption, dataset, taken, None if is_stale else nearest)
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


def _unless_outdated(adoption: Adoption, name: str, value: Any, saved: datetime) -> Any:
    """What a copy of a cursor or ready file may still say, given what the log has done since."""
    if isinstance(value, ShardSet):
        listed = adoption.with_first_hand(name, value, saved)
        if left_out := value - listed:
            adoption.warn(
                f"the log has taken {named(name, left_out)} off the ready list, so that was left "
                "out. To put it back, append shards.ready"
            )
        return listed
    earlier = [to for time, to in adoption.first_hand.moves(name) if time <= saved]
    if earlier[-1:] == [value] and value != adoption.ledger.datasets[name].cursor:
        adoption.reading.append("it is an older copy: the cursor has moved since it was saved")
        return None
    return value


def _owner(ledger: Ledger, path: str, own: StateFile | None, options: Options) -> str:
    if options.datasets:
        return nfc(smallfiles.only_dataset(options.datasets, "it"))
    known = (own and own.dataset) or smallfiles.dataset_of_file(path, ledger.datasets)
    if not known and (stray := smallfiles.stray_name(path)):
        raise BadInput(
            f"its name speaks of {stray!r}, which is no dataset of this log",
            "Say whose it is with --dataset NAME.",
        )
    return known or smallfiles.only_dataset(list(ledger.datasets), "it")


def _own_file(log: LogCore, ledger: Ledger, path: str) -> StateFile | None:
    """The workspace's state file at `path`, if it is one."""
    if log.workspace is None:
        return None
    relative = log.workspace.relative(path)
    return next((f for f in possible_files(ledger, file_names(log)) if f.path == relative), None)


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


def accept_as_version(log: LogCore, path: str, content: bytes, document: Any) -> None:
    """An adopted file is no longer a hand edit, so it may be brought up to date."""

    def accept(ledger: Ledger) -> None:
        if (own := _own_file(log, ledger, path)) is not None:
            log.start_tracker().accept(own, content, meaning_of(document), ledger)

    log.read(accept)
