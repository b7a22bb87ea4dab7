"""A value derived from a log, kept in step with it in memory and now and then on disk."""

import os
from collections.abc import Callable
from time import monotonic
from typing import Generic, TypeVar

from eventlog.cache.snapshots import PageLost, Snapshots
from eventlog.chain.head import Head, Stretch

V = TypeVar("V")

_WORTH_SAVING = 500
_LONGEST_TAIL = 20_000
_WORK_A_SAVE = 30
"""Saving takes at most one part in this many of a busy writer's time."""


class Replica(Generic[V]):
    """`value` is the fold of the events up to `head`, unless `is_spoiled`.

    Whoever changes `value` sets `is_spoiled` first, and calls `advance` once the change is known
    to be in the log. After any failure in between, `mend` goes back to `head`.
    """

    def __init__(self, value_type: type[V], apply: Callable[[V, Stretch, int], None]) -> None:
        """`apply(value, stretch, skip)` folds all but the first `skip` events of a stretch."""
        self.head = Head()
        self.value = value_type()
        self.is_spoiled = False
        self._type = value_type
        self._apply = apply
        self._folder: str | None = None
        self._snapshots: Snapshots[V] | None = None
        self._saved_size = 0
        self._tail: list[Stretch] = []
        self._next_save = 0.0

    @property
    def unsaved(self) -> int:
        return self.head.size - self._saved_size

    def keep_in(self, folder: str | None) -> None:
        """Use this folder for snapshots and, if nothing was read yet, start from its newest."""
        if folder is not None and folder != self._folder:
            self._folder = folder
            self._snapshots = Snapshots(
                os.path.join(folder, self._type.__name__.lower()), self._type
            )
            self.is_spoiled |= not self.head.size

    def absorb(self, stretch: Stretch) -> None:
        self.is_spoiled = True
        self._apply(self.value, stretch, 0)
        self.advance(stretch)

    def advance(self, stretch: Stretch) -> None:
        """Note that `value` now includes this stretch."""
        if stretch.after.unsealed_by is not None:
            self._tail.clear()
            return
        if stretch.before.unsealed_by is None:
            self._tail.append(stretch)
            if stretch.after.size - self._tail[0].before.size > _LONGEST_TAIL:
                self._tail.clear()
        self.head, self.is_spoiled = stretch.after, False

    def mend(self) -> None:
        """Rebuild from the newest snapshot, and from the events since that are still at hand."""
        self.is_spoiled = True
        tail, self._tail = self._tail, []
        snapshot = self._snapshots.load() if self._snapshots else None
        self.head, self.value = snapshot or (Head(), self._type())
        self._saved_size = self.head.size
        for stretch in tail:
            skip = self.head.size - stretch.before.size
            if 0 <= skip < len(stretch.records):
                if stretch.records[skip].parent != self.head.last_id:
                    break
                self._apply(self.value, stretch, skip)
                self._tail.append(stretch)
                self.head = stretch.after
        self.is_spoiled = False

    def recover(self) -> None:
        """After PageLost: a newer snapshot is fine, but the same one is damaged."""
        if self._snapshots is not None and not self._snapshots.is_replaced():
            self._snapshots.discard()
        self.is_spoiled = True

    def forget(self) -> None:
        """Start again from event 0, leaving the snapshot until a new one replaces it."""
        self.head, self.value, self.is_spoiled = Head(), self._type(), False
        self._saved_size, self._tail = 0, []

    def save_if_due(self) -> None:
        if self.unsaved >= _WORTH_SAVING and monotonic() > self._next_save:
            self.save()

    def save(self, *, closing: bool = False) -> None:
        """Write a snapshot if that is possible now. Failing to is harmless."""
        if self._snapshots is None or self.is_spoiled or self.unsaved <= 0:
            return
        started = monotonic()
        try:
            if self._snapshots.save(self.head, self.value):
                self._saved_size, self._tail, self.is_spoiled = self.head.size, [], True
            elif self._snapshots.is_replaced():
                self.is_spoiled = True
            if self.is_spoiled and not closing:
                self.mend()
        except PageLost:
            self.recover()
        self._next_save = monotonic() + max(1, _WORK_A_SAVE * (monotonic() - started))
