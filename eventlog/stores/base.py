"""The one interface that every store implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

from eventlog.chain.head import Commit, Head
from eventlog.errors import StoreError


class Conflict(Exception):
    """Another writer got there first, and the commit was certainly not written."""


class Unavailable(StoreError):
    """A failure that may pass. If `append` raises it, the commit may or may not be written."""

    def __init__(self, message: str, hint: str | None = None, retry_after: float = 0) -> None:
        super().__init__(message, hint)
        self.retry_after = retry_after


class Store(ABC):
    """Holds sealed commits and nothing else. It checks nothing, and is not trusted.

    Rules, signing and retries are all above it. A store is used by one thread at a time, and
    connects on first use. It raises only Conflict and evlog's own errors, with no credentials
    in them.
    """

    url: str
    """Names the store in messages and settings, without credentials."""
    location: str | None
    """The key under which its newest seal is remembered. None if it is not a lasting place."""

    @abstractmethod
    def create(self) -> None:
        """Prepare the place, and check that it is fit. Harmless if it already holds a log."""

    @abstractmethod
    def read(self, head: Head) -> Iterator[bytes]:
        """The export in pieces of any length, from the start of `head`'s own seal line.

        That seal ends the commit of events `head.commit` to `head.size - 1`, and shows the
        caller that the store still has it. If there is no such commit, yield nothing. For an
        empty head, yield everything. A store that cannot be reached is an error, never empty.
        """

    @abstractmethod
    def append(self, commits: Sequence[Commit]) -> None:
        """Write consecutive commits durably, if the log still holds `commits[0].start` events.

        Each is all-or-nothing. Raises Conflict if the log has grown. Called under `lock`.
        """

    def originals(self) -> AbstractContextManager[Iterator[bytes]]:
        """The export, for a full check. Copies that are kept for speed are checked on leaving."""
        return nullcontext(self.read(Head()))

    def stop_using_copies(self) -> bool:
        """Read originals from now on. Returns whether a copy kept for speed had been read."""
        return False

    def lock(self) -> AbstractContextManager[object]:
        """Keeps other writers out until `append`, where the store can. It only saves retries."""
        return nullcontext()

    def close(self) -> None:  # noqa: B027
        """Drop connections and descriptors, as before a fork. The next use opens them again."""
