"""A shard or plan that a training script holds, and how each rank finishes or fails it."""

import atexit
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import timedelta
from functools import partial
from threading import RLock, Thread
from types import TracebackType
from typing import Any, Self

from eventlog.errors import BadInput, Refused, StoreError
from eventlog.events.base import named
from eventlog.log.core import LogCore
from eventlog.training.checkpoints import Saved, examine
from eventlog.training.claiming import Claimed, ShardFile
from eventlog.training.desks import Desk, PlanFiles, shards_in
from eventlog.training.exceptions import failure_of, only_warning
from eventlog.training.failing import Failed, Failure, explain
from eventlog.training.finishing import Finished
from eventlog.training.leases import Renewal
from eventlog.training.meetings import Meeting
from eventlog.training.planning import NamedShards
from eventlog.training.reporting import WrapperDesk

Path = str | os.PathLike[str]

_PROMPT_SECONDS = 3
_WITHOUT_DONE = Failure("the block ended without done()")


class Held:
    """What a shard and a plan have in common."""

    def __init__(
        self,
        log: LogCore,
        desk: Desk,
        meeting: Meeting,
        claim: str,
        run: str,
        lease: timedelta | None = None,
    ) -> None:
        self.claim, self.run = claim, run
        self.is_done = False
        """Whether `done` has been accepted."""
        self.is_in_block = False
        self._log, self._desk, self._meeting = log, desk, meeting
        self._pid = os.getpid()
        self._is_ended = False
        self._ending = RLock()
        self._pending: Future[Finished | None] | None = None
        self._renewal = Renewal(log, claim, lease if meeting.leads else None)
        meeting.watch(partial(self._end, record=self._record))
        _open.add(self)

    def fail(self, reason: str, *, evidence: Path | None = None) -> Failed | None:
        """Free what is left, but for shards that a checkpoint holds in part."""
        if not reason.strip():
            raise BadInput("a failure needs a reason", "Say in a few words what went wrong.")
        failure = explain(reason, None if evidence is None else os.fspath(evidence))
        if self._meeting.leads and (self._is_ended or os.getpid() != self._pid):
            return self._desk.fail(self.claim, failure)
        return self._end(failure, partial(self._desk.fail, self.claim))

    def __enter__(self) -> Self:
        self.is_in_block = True
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if os.getpid() != self._pid:
            return  # a forked worker, on its way out through its parent's code
        self.is_in_block = False
        try:
            if error is None or self._is_clean_exit(error):
                self.settle()
                if self._meeting.leads and self._needs_done():
                    self._end(_WITHOUT_DONE, self._record)
                self._is_ended |= not self._meeting.leads
            else:
                self._end_with(error)
        finally:
            self._close()

    def settle(self) -> None:
        """This rank has no more to add. Rank 0 waits for a `done` that awaits the others."""
        if self._meeting.leads:
            self._await_pending()
        elif self in _open:
            _open.discard(self)
            self._meeting.leave()

    def is_accepted(self) -> bool:
        """Whether `done` succeeded. A rank that did not call it takes rank 0's word."""
        return self.is_done or not (self._meeting.leads or self._meeting.ended_in_failure())

    def _record(self, failure: Failure) -> Failed | None:
        raise NotImplementedError

    def _needs_done(self) -> bool:
        return not self.is_done

    def _is_clean_exit(self, error: BaseException) -> bool:
        is_success = isinstance(error, SystemExit) and not error.code
        is_finishing = self.is_done or self._pending is not None
        return is_finishing and (is_success or isinstance(error, GeneratorExit))

    def _end_with(self, error: BaseException) -> None:
        with only_warning(f"the failure of {self.claim} was not recorded"):
            # A generator cannot tell a `break` in its loop from an exception there.
            is_loop = isinstance(error, GeneratorExit)
            self._end(_WITHOUT_DONE if is_loop else failure_of(error), self._record)

    def _end(self, failure: Failure, record: Callable[[Failure], Failed | None]) -> Failed | None:
        with self._ending:
            if self._is_ended:
                return None
            self._is_ended = True
            try:
                with only_warning("the other ranks were not told"):
                    self._meeting.raise_alarm(failure)
                    # What broke rank 0 is often just the loss of a rank that failed first.
                    failure = self._meeting.failure() or failure
                return record(failure) if self._meeting.leads else None
            finally:
                self._close()

    def _close(self) -> None:
        self._renewal.stop()
        self._meeting.close()
        _open.discard(self)

    def _done(
        self, shards: NamedShards | None, checkpoint: Path | None, *facts: Any
    ) -> Finished | None:
        look = partial(examine, self._log, checkpoint, *facts)
        if os.getpid() != self._pid:
            return self._desk.done(self.claim, shards, look()) if self._meeting.leads else None
        self._await_pending()
        turn = self._meeting.next_turn()
        if not self._meeting.leads:
            self._meeting.vote(turn)
            finished: Finished | None = self._meeting.hear(turn, Finished)
            self._accept(shards, finished)
            return finished

        def finish(early: Saved | None = None) -> Finished | None:
            self._meeting.require_agreement(turn)
            # A rank that called `done` may have been writing its part of the weights until then.
            saved = look() if early is None or self._meeting.has_voters(turn) else early
            return self._consume(shards, saved)

        if self._is_agreed_promptly(turn):
            return self._meeting.announce(finish, turn)
        # The others may be waiting at a barrier for this call to return.
        early = None
        with suppress(BadInput):
            early = look()
        self._pending = _in_background(lambda: self._meeting.announce(lambda: finish(early), turn))
        return None

    def _is_agreed_promptly(self, turn: int) -> bool:
        try:
            return self._meeting.is_agreed(turn, _PROMPT_SECONDS)
        except Refused:
            return True  # on failure, which `finish` raises on every rank

    def _consume(self, shards: NamedShards | None, saved: Saved) -> Finished | None:
        with self._ending:
            self._meeting.refuse_if_failed()
            try:
                finished = self._desk.done(self.claim, shards, saved)
            except StoreError:
                self._is_ended = True  # it has trained, so it must not be freed on the way out
                raise
            self._accept(shards, finished)
            return finished

    def _accept(self, shards: NamedShards | None, finished: Finished | None) -> None:
        self.is_done = True
        if shards is None or (finished is not None and not finished.left):
            self._is_ended = True
            self._close()

    def _await_pending(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            try:
                pending.result()
            except BaseException as error:
                self._end_with(error)
                raise


class Shard(Held):
    """A claimed shard. It works as its number, in an index or in a file name.

    An exception in its `with` block, or leaving that without `done`, fails the claim.
    """

    def __init__(
        self, log: LogCore, desk: Desk, meeting: Meeting, claimed: Claimed, lease: timedelta | None
    ) -> None:
        self.dataset = claimed.dataset
        self.shard = self.index = claimed.shard
        self.path = claimed.path
        self.sha256 = claimed.sha256
        self.pass_ = claimed.pass_
        super().__init__(log, desk, meeting, claimed.claim, claimed.run, lease)

    def done(
        self,
        checkpoint: Path | None = None,
        *,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
    ) -> Finished | None:
        """Consume the shard, and record the checkpoint that holds it.

        Returns None where that is decided later: by `evlog run`, or once all ranks agree.
        """
        return self._done(None, checkpoint, step, tokens, position)

    def __index__(self) -> int:
        return self.shard

    def __format__(self, spec: str) -> str:
        return format(self.shard, spec)

    def __repr__(self) -> str:
        name = named(self.dataset, [self.shard])
        return f"Shard({name}, run={self.run!r}, claim={self.claim!r}, path={self.path!r})"

    def _record(self, failure: Failure) -> Failed | None:
        return self._desk.fail(self.claim, failure)


class Plan(Held):
    """A run's plan. `shards` is what was left of it when it was fetched.

    An exception in its `with` block is recorded, and the run keeps the plan.
    """

    def __init__(
        self, log: LogCore, desk: Desk, meeting: Meeting, run: str, planned: PlanFiles
    ) -> None:
        self.shards = shards_in(planned.files)
        self._files = planned.files
        super().__init__(log, desk, meeting, planned.claim, run)

    def files(self) -> list[ShardFile]:
        """Where to read each shard."""
        return list(self._files)

    def done(
        self,
        checkpoint: Path | None = None,
        *,
        shards: NamedShards | None = None,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
    ) -> Finished | None:
        """Consume `shards`, or all that is left. Returns None where `Shard.done` does."""
        return self._done(shards, checkpoint, step, tokens, position)

    def __iter__(self) -> Iterator[ShardFile]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        shards = ", ".join(named(*item) for item in self.shards.items())
        return f"Plan({shards}, run={self.run!r}, claim={self.claim!r})"

    def _record(self, failure: Failure) -> None:
        self._desk.record_failure(failure)

    def _needs_done(self) -> bool:
        """The wrapper would take silence for success."""
        return not self.is_done and isinstance(self._desk, WrapperDesk)


def open_handles() -> list[Held]:
    """Those that this process has neither finished nor failed."""
    return [held for held in list(_open) if held._pid == os.getpid()]


def _in_background(act: Callable[[], Finished | None]) -> Future[Finished | None]:
    future: Future[Finished | None] = Future()

    def work() -> None:
        try:
            future.set_result(act())
        except Exception as error:
            future.set_exception(error)

    Thread(target=work, daemon=True).start()
    return future


_open: set[Held] = set()


@atexit.register
def _settle_at_exit() -> None:
    """For handles used without `with`. Another rank may be waiting for this one's word."""
    error = getattr(sys, "last_value", None) if not hasattr(sys, "ps1") else None
    for held in open_handles():
        with only_warning(f"claim {held.claim} was not settled"):
            if error is not None and not held._meeting.leads:
                held._end_with(error)
            held.settle()
