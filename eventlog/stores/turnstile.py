"""A lock among the processes of one machine, which starves none of them."""

import fcntl
import os
from time import monotonic, sleep

_TURN_SECONDS = 0.005


class Turnstile:
    """Writers queue at a gate, and only the first in line waits for the lock itself.

    Each gets a short turn in which it may take the lock again without queueing. A writer must
    check the others' signatures whenever the lock changes hands, so turns raise the total rate.
    """

    def __init__(self, path: str) -> None:
        self._lock = os.open(f"{path}-lock", os.O_RDONLY | os.O_CREAT, 0o666)
        self._gate = os.open(f"{path}-gate", os.O_RDONLY | os.O_CREAT, 0o666)
        self._turn_ends = 0.0

    def __enter__(self) -> None:
        if monotonic() < self._turn_ends and self._try_lock():
            return
        fcntl.flock(self._gate, fcntl.LOCK_EX)
        try:
            if not self._try_lock():
                sleep(_TURN_SECONDS)
                fcntl.flock(self._lock, fcntl.LOCK_EX)
        finally:
            fcntl.flock(self._gate, fcntl.LOCK_UN)
        self._turn_ends = monotonic() + _TURN_SECONDS

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._lock)
        os.close(self._gate)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
