"""How long to wait before trying a store again, and when to give up."""

import os
from time import monotonic, sleep

from eventlog.errors import BadInput, StoreError
from eventlog.stores import Unavailable

_RACE_SECONDS = 600
_LONGEST_RATE_LIMIT = 600


class Backoff:
    """The retries of one operation."""

    def __init__(self, has_answered: bool) -> None:
        """A store that has answered before gets longer: it is an outage, not a typo."""
        self._has_answered = has_answered
        self._started = self._attempt_started = monotonic()
        self._outage_started: float | None = None
        self._outages = self._races = 0

    def after_outage(self, error: Unavailable) -> None:
        """Wait, or raise `error` if the store has been away too long."""
        now = monotonic()
        self._outage_started = self._outage_started or now
        limit = _LONGEST_RATE_LIMIT if error.retry_after else self._patience()
        if now + error.retry_after - self._outage_started >= limit:
            raise error
        self._outages += 1
        self._sleep(error.retry_after + min(0.05 * 2 ** min(self._outages, 9), 2) * _jitter())

    def after_lost_race(self) -> None:
        """Wait for a random part of a span that doubles, in units of how long a try takes."""
        now = monotonic()
        if now - self._started > _RACE_SECONDS:
            raise StoreError(
                f"other writers got in first {self._races:,} times, and nothing was written",
                "Try again. For this many writers, use the PostgreSQL store.",
            )
        self._outage_started, self._outages = None, 0
        self._races += 1
        attempt = now - self._attempt_started
        self._sleep(min(attempt * 2 ** min(self._races, 7), max(1, 4 * attempt)) * _jitter())

    def _sleep(self, seconds: float) -> None:
        sleep(seconds)
        self._attempt_started = monotonic()

    def _patience(self) -> float:
        given = os.environ.get("EVLOG_RETRY_SECONDS")
        try:
            return float(given) if given else 30 if self._has_answered else 5
        except ValueError:
            raise BadInput("EVLOG_RETRY_SECONDS is not a number", "Set it to e.g. 120.") from None


def _jitter() -> float:
    # Not `random`: trainers seed it alike on every worker, and expect it undisturbed.
    return int.from_bytes(os.urandom(2)) / 65_535
