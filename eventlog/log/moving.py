"""Moving a workspace's log to another store, so that no writer is left on the old one.

The old store's last event is the leaving, and the new store's next is the arrival. Between the
two, nobody can write to either.
"""

import os
from contextlib import suppress

from eventlog.errors import BadInput, EvlogError, LogHasMoved, NewerLog, Refused, StoreError
from eventlog.events import LogMoved
from eventlog.host.feedback import notice
from eventlog.log.copying import Copied, push
from eventlog.log.core import LogCore
from eventlog.state.moves import moved_to
from eventlog.state.transaction import Transaction
from eventlog.stores import Store
from eventlog.workspace import Workspace


def switch(log: LogCore, store: Store) -> Copied:
    """It is safe to repeat, which is also how other workspaces follow."""
    if (workspace := log.workspace) is None:
        raise BadInput(
            "--switch changes a workspace's settings",
            "Run it inside the workspace, with no URL in --log or EVLOG_LOG.",
        )
    with log.mutex:
        added, gone_to = 0, destination(log)
        if gone_to is None and store.location != log.follower.store.location:
            added = _leave(log, workspace, store)
        elif gone_to == store.url:
            with suppress(Refused):  # it has grown there
                added = push(log, store).added
            _point_at(log, workspace, store)
        elif gone_to is not None:
            raise Refused(
                f"this log has moved to {gone_to}, and not to {store.url}",
                "Follow it with that address. If that store is lost, or has another address "
                "here, use `evlog restore SOURCE --to URL --accept`.",
            )
        log.follower.move_to(store)
        if destination(log) == store.url:
            added += reopen(log)
        log.read(log.refuse_if_moved)  # it may have moved on since
        head = log.newest_head()
    return Copied(head.identity, store.url, head.size, added)


def destination(log: LogCore) -> str | None:
    return log.read(lambda ledger: moved_to(ledger, log.follower.store.location))


def reopen(log: LogCore) -> bool:
    """Make a closed store the log's home. Returns whether it was closed."""
    return _mark(log, log.follower.store.url, arrived=True)


def settle_after_restore(log: LogCore, accept: bool) -> None:
    """A copy of a closed store is closed too, until the user gives up on where the log went."""
    with suppress(NewerLog):
        if (url := destination(log)) and accept:
            reopen(log)
        elif url:
            notice(f"this copy is closed: the log moved to {url}. If that is lost, add --accept")


def _leave(log: LogCore, workspace: Workspace, store: Store) -> int:
    added, is_closed = push(log, store).added, False
    try:
        is_closed = _mark(log, store.url, arrived=False)
    except LogHasMoved:
        raise
    except (BadInput, Refused, StoreError) as error:
        notice(f"the old store is not closed ({error.message}): have every writer move")
    try:
        added += push(log, store).added
        _point_at(log, workspace, store)
    except (EvlogError, OSError):
        if is_closed:
            reopen(log)
        raise
    return added


def _mark(log: LogCore, to: str, arrived: bool) -> bool:
    location = log.follower.store.location or ""

    def work(transaction: Transaction) -> bool:
        gone_to = moved_to(transaction.ledger, location)
        if not arrived and gone_to not in (None, to):
            log.refuse_if_moved(transaction.ledger)
        if is_needed := (gone_to is not None) == arrived:
            transaction.record(LogMoved(to, location, arrived))
        return is_needed

    with log.mutex:
        log.is_moving = True
        try:
            return log.write(work)
        finally:
            log.is_moving = False


def _point_at(log: LogCore, workspace: Workspace, store: Store) -> None:
    folder, name = os.path.split(store.url.partition("://")[2])
    workspace.point_at(log.follower.identity, name if folder == workspace.folder else store.url)
