"""The calls that write, read, check and copy a log."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING, Any

from eventlog.log import appending
from eventlog.log.core import LogCore, Receipt
from eventlog.log.opening import optional_path

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from datetime import datetime

    from eventlog.cache.index import Entry
    from eventlog.chain.keyring import Member
    from eventlog.chain.keys import PublicKey
    from eventlog.events import Custom, Event
    from eventlog.importers.adoption import ImportResult
    from eventlog.log.copying import Copied
    from eventlog.log.diff import Diff
    from eventlog.log.history import Ref
    from eventlog.log.opening import Target
    from eventlog.log.status import Status
    from eventlog.log.verifying import Verification
    from eventlog.state.view import State


class Keeping(LogCore):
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

        return statefiles.write_files(self, optional_path(out), at, force)

    def check_files(self, out: Target | None = None, *, at: Ref | None = None) -> dict[str, str]:
        """Whether each state file is `current`, `stale`, `missing` or `edited`."""
        from eventlog.log import statefiles

        return statefiles.check_files(self, optional_path(out), at)

    def status(self) -> Status:
        """The state, with the newest seal and the condition of the state files."""
        from eventlog.log import status

        return status.status(self)

    def diff(self, old: Ref, new: Ref = "HEAD") -> Diff:
        """How the state changed between two events."""
        from eventlog.log import diff

        return diff.diff(self, old, new)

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
        from eventlog.log import copying, moving

        return (moving.switch if switch else copying.push)(
            self, copying.store_at(os.fspath(target))
        )

    def public_key(self) -> PublicKey:
        """The key that you would sign with, under its name in this log."""
        from eventlog.log import membership

        return membership.own_key(self)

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

    def import_(
        self,
        source: Target,
        *,
        datasets: Sequence[str] = (),
        oldest_first: bool = False,
        rules: Target | None = None,
        prune: bool = False,
        reason: str | None = None,
        preview: bool = False,
    ) -> ImportResult:
        """Adopt a registry, a cursor or ready file, a history or a git repository."""
        from eventlog.importers import adoption, importing

        names = [datasets] if isinstance(datasets, str) else datasets
        options = adoption.Options(names, oldest_first, optional_path(rules), prune, reason)
        return importing.import_source(self, os.fspath(source), options, preview)
