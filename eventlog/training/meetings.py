"""How ranks agree. Rank 0 acts and posts its answer; the others read it, vote, or raise the alarm.

Each rank makes the same calls in the same order, so the nth meeting on a subject has the same
name on all of them. Nothing here is a collective: a rank that fails cannot hang the rest.
"""

import atexit
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from threading import Event, Thread
from time import monotonic
from typing import Any, Literal, TypeVar

from msgspec import structs

from eventlog.errors import EvlogError, Refused
from eventlog.host.feedback import notice
from eventlog.host.home import file_name_for
from eventlog.training.boards import Answer, pack, unpack, value_of, wait_for
from eventlog.training.exceptions import only_warning
from eventlog.training.failing import Failure
from eventlog.training.ranks import ALONE, Team, patience

T = TypeVar("T")
_Word = Literal["here", "ready", "heard", "left"]

_COURTESY_SECONDS = 10
"""How long a rank puts off its exit, which ends the whole job, so that others hear it first."""
_LATECOMER_SECONDS = 60
_MEETINGS_BEFORE_LAUNCH = 100
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")

_counts: defaultdict[tuple[str, ...], Iterator[int]] = defaultdict(count)


class Meeting:
    """The ranks' dealings over one thing, such as a claim. Each agreed step is a turn."""

    def __init__(self, team: Team, *subject: str) -> None:
        number = next(_counts[subject])
        if team.size == 1 and team.rank == 0 and number >= _MEETINGS_BEFORE_LAUNCH:
            team = ALONE
        self.leads = team.rank == 0
        self._team = team
        self._name = f"{file_name_for(repr(subject))}-{team.launch}-{number}"
        self._member = os.urandom(6).hex()
        self._turn = 0
        self._closed = Event()

    def share(self, act: Callable[[], T], kind: Any) -> T:
        """Rank 0 calls `act`. Every rank gets its result, which is of type `kind`, or its error."""
        if self.leads:
            _unheard[:] = [(os.getpid(), self)]
            return self.announce(act, 0)
        result: T = self.hear(0, kind)
        return result

    def join(self) -> None:
        """Take part in a meeting that opens with no answer."""
        if not self.leads:
            self._say("here")

    def next_turn(self) -> int:
        self._turn += 1
        return self._turn

    def announce(self, act: Callable[[], T], turn: int) -> T:
        """On rank 0: act, and post the outcome."""
        try:
            result = act()
        except BaseException as error:
            with only_warning("the other ranks were not told"):
                self._post(f"answer{turn}", Answer.failed(error))
                self._wait_until_heard(turn)
            raise
        with only_warning("the other ranks were not told"):
            self._post(f"answer{turn}", Answer(result))
            if turn:
                self._wait_until_heard(turn)
        return result

    def vote(self, turn: int) -> None:
        """On other ranks: say that this one has done its part."""
        self._say("ready", turn)

    def hear(self, turn: int, kind: Any) -> Any:
        """On other ranks: wait for the outcome of a turn."""

        def look() -> list[bytes]:
            if turn and not self._read(f"answer{turn}"):
                self.refuse_if_failed()
            return self._read(f"answer{turn}")

        try:
            notes = wait_for(look, patience())
        finally:
            self._say("heard" if turn else "here", turn)
        if not notes:
            raise _timed_out("rank 0")
        return value_of(notes[0], kind)

    def leave(self) -> None:
        """Agree in advance to whatever rank 0 does from now on."""
        if not self.leads:
            with suppress(RuntimeError):  # rank 0 may have gone, and its store with it
                self._say("left")

    def is_agreed(self, turn: int, seconds: float, *, with_latecomers: bool = True) -> bool:
        """On rank 0: wait until every rank is ready or has left. Raises Refused if one failed."""
        expected = self._team.size - 1 if with_latecomers else 0

        def look() -> bool:
            here = self._members("here")
            is_unanimous = here <= self._members("ready", turn) | self._members("left")
            self.refuse_if_failed()
            return is_unanimous and len(here) >= expected

        return wait_for(look, seconds)

    def require_agreement(self, turn: int) -> None:
        deadline = monotonic() + patience()
        if self.is_agreed(turn, min(_LATECOMER_SECONDS, patience())):
            return
        if not self.is_agreed(turn, deadline - monotonic(), with_latecomers=False):
            raise _timed_out("another rank")
        if absent := max(0, self._team.size - 1 - len(self._members("here"))):
            notice(f"{absent} of the ranks never asked for this claim, and are not waited for")

    def gather(self) -> bool:
        """A barrier at which only rank 0 waits. True on that rank, once all have passed it."""
        turn = self.next_turn()
        if not self.leads:
            self.vote(turn)
        elif not self.is_agreed(turn, patience(), with_latecomers=False):
            raise _timed_out("another rank")
        return self.leads

    def has_voters(self, turn: int) -> bool:
        return bool(self._members("ready", turn))

    def failure(self) -> Failure | None:
        """The first that any rank reported."""
        notes = self._read("failed")
        return unpack(notes[0], Failure) if notes else None

    def ended_in_failure(self) -> bool:
        """On other ranks: wait for rank 0 to finish or fail."""
        wait_for(lambda: self._read("closed"), patience())
        return self.failure() is not None

    def refuse_if_failed(self) -> None:
        if failure := self.failure():
            raise Refused(f"nothing is consumed, since training failed: {failure.reason}")

    def raise_alarm(self, failure: Failure) -> None:
        """Tell all ranks of a failure, and give rank 0 time to record it."""
        if self.leads:
            self._post("failed", failure)
            return
        reason = f"rank {self._team.rank}: {failure.reason}"
        self._post("failed", structs.replace(failure, reason=reason))
        wait_for(lambda: self._read("closed"), _COURTESY_SECONDS)

    def watch(self, record: Callable[[Failure], object]) -> None:
        """On rank 0, which may be stuck in a collective: record another rank's failure at once."""

        def keep_watch() -> None:
            with suppress(RuntimeError, OSError):  # the store goes when the job ends
                while not self._closed.wait(0.2):
                    if failure := self.failure():
                        with only_warning("the failure was not recorded"):
                            record(failure)
                        self.close()

        may_grow = any(name in sys.modules for name in _LIGHTNING)
        if self.leads and self._team.board and (self._team.size > 1 or may_grow):
            Thread(target=keep_watch, daemon=True).start()

    def close(self) -> None:
        """On rank 0: there is no more to record."""
        if self.leads and not self._closed.is_set():
            self._closed.set()
            with suppress(RuntimeError, OSError):
                self._post("closed", True)

    def _wait_until_heard(self, turn: int) -> None:
        def look() -> bool:
            if turn:
                return self._members("ready", turn) <= self._members("heard", turn)
            return len(self._members("here")) >= self._team.size - 1

        wait_for(look, _COURTESY_SECONDS)
        if not turn:
            _unheard.clear()

    def _say(self, says: _Word, turn: int = 0) -> None:
        self._post(f"{says}{turn}", self._member)

    def _members(self, says: _Word, turn: int = 0) -> set[str]:
        return {unpack(note, str) for note in self._read(f"{says}{turn}")}

    def _post(self, topic: str, note: object) -> None:
        if self._team.board is not None:
            self._team.board.post(f"{self._name}-{topic}", pack(note))

    def _read(self, topic: str) -> list[bytes]:
        board = self._team.board
        return [] if board is None else board.read(f"{self._name}-{topic}")


def _timed_out(who: str) -> EvlogError:
    return EvlogError(
        f"{who} did not make the same evlog call within {patience():g} seconds",
        "Make each call on every rank, or allow longer with EVLOG_RANK_TIMEOUT. "
        "Processes that train separately need log.run(..., alone=True).",
    )


_unheard: list[tuple[int, Meeting]] = []


@atexit.register
def _let_the_last_answer_be_heard() -> None:
    """The board may end with rank 0."""
    for pid, meeting in list(_unheard):
        if pid == os.getpid():
            with suppress(RuntimeError, OSError):
                meeting._wait_until_heard(0)
