"""Keeps a claim's lease from running out while its holder lives."""

from datetime import timedelta
from threading import Event, Thread
from time import monotonic

from eventlog.errors import EvlogError, Refused
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.training.claiming import renew

_LONGEST_RETRY_SECONDS = 60


class Renewal:
    """Renews a lease at half-life, in the background. Trouble is reported, and never raised."""

    def __init__(self, log: LogCore, claim: str, lease: timedelta | None) -> None:
        self._stopped = Event()
        if lease is not None:
            Thread(target=self._keep, args=(log, claim, lease), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _keep(self, log: LogCore, claim: str, lease: timedelta) -> None:
        half_life = lease.total_seconds() / 2
        due, is_failing = monotonic() + half_life, False
        while not self._stopped.wait(max(0, due - monotonic())):
            due = monotonic() + half_life
            try:
                renew(log, claim, lease)
                is_failing = False
            except Refused as error:
                if not self._stopped.is_set():
                    notice(f"the lease was not renewed: {error.message}")
                return
            except (EvlogError, OSError) as error:
                if not is_failing:
                    notice(f"the lease of {claim} is not renewed yet; training goes on: {error}")
                due, is_failing = monotonic() + min(half_life / 4, _LONGEST_RETRY_SECONDS), True
