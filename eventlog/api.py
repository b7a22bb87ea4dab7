"""The public handle. Each method hands over to a feature, which is imported on first use."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING, Any

from eventlog.log import appending, opening
from eventlog.log.core import LogCore, Receipt
from eventlog.stores import is_url, open_store

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from datetime import datetime

    from eventlog.cache.index import Entry
    from eventlog.chain.keyring import Member
    from eventlog.chain.keys import PublicKey
    from eventlog.events import Custom, Event
    from eventlog.host.keystore import KeySource
    from eventlog.log.copying import Copied
    from eventlog.log.history import Ref
    from eventlog.log.opening import Target
    from eventlog.log.verifying import Verification
    from eventlog.state.view import State


def init(target: Target = ".", url: str | None = None, *, key: KeySource | None = None) -> Log:
    """Make a folder a workspace, with a log inside it or at `url`.

    Given only a URL, start a log there with no workspace. A log that is there already is joined.
    """
    if is_url(os.fspath(target)):
        opening.start_log(open_store(os.fspath(target)), key)
        return open(target, key=key)
    return open(opening.init_workspace(os.fspath(target), url, key).root, key=key)


def open(target: Target | None = None, *, key: KeySource | None = None) -> Log:
    """Open the log at a path or URL; by default `EVLOG_LOG`, or the current folder's."""
    return Log(*opening.locate(target), key)


def clone(
    source: Target, folder: Target, *, url: str | None = None, key: KeySource | None = None
) -> Log:
    """Verify a log, and make `folder` a workspace with its own copy: inside it, or at `url`."""
    from eventlog.log import copying

    with open(source) as original:
        return open(copying.clone(original, os.fspath(folder), url).root, key=key)


def restore(
    source: Target, folder: Target = ".", *, url: str | None = None, accept: bool = False
) -> Copied:
    """Give a workspace a good copy of its log, and keep the damaged store beside it."""
    from eventlog.log import copying

    workspace = opening.require_workspace(os.fspath(folder))
    with open(source) as good:
        return copying.restore(workspace, good, url, accept)


class Log(LogCore):
    """An open log. It is safe in threads and after `fork()`."""

    def append(
        self,
        *events: Event | Custom | Mapping[str, Any],
        idempotency_key: str | None = None,
        expect_size: int | None = None,
    ) -> Receipt:
        """Write events as one commit: all of them, durably, or none."""
        return appending.append(self, events, idempotency_key, expect_size)

    def state(self) -> State:
        """The newest state, from the cache."""
        from eventlog.state.view import view

        return self.read(view)

    def replay(self, at: Ref | None = None) -> State:
        """The state just after an event, by an authenticated fold from event 0, with no cache."""
        from eventlog.log import history
        from eventlog.state.view import view

        return view(history.replay(self, at))

    def write_files(
        self, out: Target | None = None, *, at: Ref | None = None, force: bool = False
    ) -> dict[str, str]:
        """Replay into the state files. `force` discards hand edits."""
        from eventlog.log import statefiles

        return statefiles.write_files(self, _text(out), at, force)

    def check_files(self, out: Target | None = None, *, at: Ref | None = None) -> dict[str, str]:
        """Whether each state file is `current`, `stale`, `missing` or `edited`."""
        from eventlog.log import statefiles

        return statefiles.check_files(self, _text(out), at)

    def head(self) -> str:
        """The newest seal's note."""
        return self.newest_head().note

    def show(self, ref: Ref = "HEAD") -> Entry:
        """One event."""
        from eventlog.log import history

        return self.query(lambda index: index.entry(history.resolve(index, ref)))

    def events(
        self,
        *,
        type: str | Sequence[str] = (),
        dataset: str | None = None,
        run: str | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        follow: bool = False,
    ) -> Iterator[Entry]:
        """The events that match. `limit` keeps the newest; `follow` waits for more, for ever."""
        from eventlog.log import history

        wanted = history.Filter(
            [type] if isinstance(type, str) else type,
            dataset,
            run,
            None if since is None else history.parse_time(since),
            None if until is None else history.parse_time(until, end_of_day=True),
        )
        return history.list_events(
            self, wanted, newest_first=newest_first, limit=limit, follow=follow
        )

    def verify(
        self, *, trust: str | None = None, head: str | None = None, accept: bool = False
    ) -> Verification:
        """Check every event and seal, or raise CheckFailed. `head` is an earlier seal's note."""
        from eventlog.log import verifying

        return verifying.verify(self, trust, head, accept)

    def export(self, out: IO[bytes], *, salvage: bool = False) -> int:
        """Write the verified export or, with `salvage`, the valid start of a damaged log."""
        from eventlog.log import copying

        return (copying.salvage if salvage else copying.export)(self, out)

    def push(self, target: Target, *, switch: bool = False) -> Copied:
        """Bring a mirror up to date. With `switch`, the workspace then writes there instead."""
        from eventlog.log import copying

        return copying.push(self, os.fspath(target), switch)

    def keys(self) -> list[Member]:
        """Every key that was ever added, with its role and whether it is revoked."""
        from eventlog.log import membership

        return membership.members(self)

    def add_key(
        self, key: PublicKey | str, *, admin: bool = False, name: str | None = None
    ) -> Member:
        """Let a public key sign. `name` is for an OpenSSH key, which has none."""
        from eventlog.log import membership

        return membership.add_key(self, key, admin, name)

    def revoke_key(self, key: PublicKey | str, reason: str) -> Member:
        """Stop a key from signing. Its earlier events stay valid."""
        from eventlog.log import membership

        return membership.revoke_key(self, key, reason)

    def rotate_key(self) -> Member:
        """Replace your own key with a new one, in one commit."""
        from eventlog.log import membership

        return membership.rotate_key(self)


def _text(path: Target | None) -> str | None:
    return None if path is None else os.fspath(path)
