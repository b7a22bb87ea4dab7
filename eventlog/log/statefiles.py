"""Writing and checking a log's state files."""

import os

from eventlog.errors import BadInput, StoreError
from eventlog.host.disk import read_if_there, replace_file
from eventlog.host.home import data_folder, file_name_for
from eventlog.log.core import LogCore
from eventlog.log.history import Ref, replay
from eventlog.projections.files import possible_files, state_files
from eventlog.projections.tracker import Tracker
from eventlog.state.ledger import Ledger
from eventlog.workspace import FileNames


def write_files(log: LogCore, out: str | None, at: Ref | None, force: bool) -> dict[str, str]:
    """Replay the log into its state files. Returns what became of each, by path."""
    tracker = _tracker_for(log, out)
    if tracker is not None and at is not None:
        raise BadInput(
            "an earlier state cannot be written over the workspace's own files",
            "Add --out DIR for another folder, or --json.",
        )
    ledger = replay(log, at)
    try:
        if tracker is None:
            return _write_copies(ledger, file_names(log), out or ".")
        with log.mutex, tracker.lock():
            if (tracker.written_at() or 0) <= ledger.size:
                return _write_tracked(ledger, tracker, force)
            return log.read(lambda newer: _write_tracked(newer, tracker, force))
    except OSError as error:
        raise StoreError(
            f"cannot write {error.filename or 'the state files'}: {error.strerror}",
            "Check the folder, or choose another with --out.",
        ) from None


def check_files(log: LogCore, out: str | None, at: Ref | None) -> dict[str, str]:
    """Whether each state file is `current`, `stale`, `missing` or `edited`. Writes nothing."""
    tracker = _tracker_for(log, out) or _untracked(log, out or ".")
    return conditions(tracker, replay(log, at))


def conditions(tracker: Tracker, ledger: Ledger) -> dict[str, str]:
    found: dict[str, str] = {
        file.path: tracker.condition(file, ledger) for file in state_files(ledger, tracker.names)
    }
    return found | {file.path: "edited" for file in tracker.hand_edits(ledger)}


def _tracker_for(log: LogCore, out: str | None) -> Tracker | None:
    """None for a folder that was named as plain output, whose files are simply overwritten."""
    if log.workspace is None:
        return _untracked(log, ".") if out is None else None
    is_workspace = out is None or os.path.realpath(out) == log.workspace.root
    return log.start_tracker() if is_workspace else None


def _untracked(log: LogCore, folder: str) -> Tracker:
    """For a folder that is no workspace: the records of its versions are the user's own."""
    root = os.path.realpath(folder)
    records = os.path.join(
        data_folder(), "files", file_name_for(f"{log.follower.store.url} {root}")
    )
    return Tracker(root, records, file_names(log))


def file_names(log: LogCore) -> FileNames:
    return log.workspace.settings.files if log.workspace else FileNames()


def _write_tracked(ledger: Ledger, tracker: Tracker, force: bool) -> dict[str, str]:
    edited = tracker.hand_edits(ledger)
    if edited and not force:
        tracker.refuse_hand_edits(ledger, "nothing was written")
    results = {
        file.path: "written" if tracker.put(file, ledger) else "unchanged"
        for file in possible_files(ledger, tracker.names)
        if file.changed is not None
    }
    for file in edited:
        if file.changed is None:
            os.unlink(os.path.join(tracker.root, file.path))
            results[file.path] = "removed"
    tracker.mark_written(ledger.size)
    return results


def _write_copies(ledger: Ledger, names: FileNames, folder: str) -> dict[str, str]:
    results = {}
    for file in state_files(ledger, names):
        path, content = os.path.join(folder, file.path), file.content(ledger, file.document(ledger))
        results[file.path] = "unchanged" if read_if_there(path) == content else "written"
        if results[file.path] == "written":
            os.makedirs(os.path.dirname(path), exist_ok=True)
            replace_file(path, content, durable=False)
    return results
