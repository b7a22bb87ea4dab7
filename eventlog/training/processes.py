"""Finds and ends all that a wrapped command started, wherever it has moved to.

torchrun's workers sit in sessions of their own, and an orphan has no parent to be found by. So
each process is known by a mark in the environment that it inherits.

Run as a script, this file is the watchdog. It imports nothing of evlog's, to start at once.
"""

import os
import signal
import sys
from contextlib import suppress
from time import monotonic, sleep

import psutil

MARK = "EVLOG_HOLDER"
_KILL_SECONDS = 10


def find_tree(mark: str, session: int | None = None) -> list[psutil.Process]:
    """Live processes whose mark starts with `mark` or that are in `session`, with descendants."""
    found: list[psutil.Process] = []
    others: dict[int, list[psutil.Process]] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() == psutil.STATUS_ZOMBIE:
                    continue
                if os.getsid(pid) == session or _mark_of(process).startswith(mark):
                    found.append(process)
                else:
                    others.setdefault(process.ppid(), []).append(process)
    for process in found:
        found += others.pop(process.pid, [])
    return found


class Tree:
    """A command's processes. One that was seen once is followed until it ends."""

    def __init__(self, mark: str, session: int | None) -> None:
        self._mark, self._session = mark, session
        self._seen: set[psutil.Process] = set()

    def alive(self) -> set[psutil.Process]:
        self._seen = {*filter(_is_alive, self._seen), *find_tree(self._mark, self._session)}
        return self._seen

    def send(self, number: int) -> None:
        for process in self.alive():
            with suppress(psutil.Error):
                process.send_signal(number)

    def wait(self, seconds: float) -> bool:
        """Whether all had ended within `seconds`."""
        deadline = monotonic() + seconds
        while self.alive():
            if monotonic() >= deadline:
                return False
            sleep(0.05)
        return True

    def end(self, grace: float) -> bool:
        """Ask all to stop, and kill what is left after `grace` seconds."""
        self.send(signal.SIGTERM)
        return self.wait(grace) or self.kill()

    def kill(self) -> bool:
        """False if some survive, as one does that is stuck in a driver."""
        deadline = monotonic() + _KILL_SECONDS
        while monotonic() < deadline:
            self.send(signal.SIGKILL)
            if self.wait(0.1):
                return True
        return False


def _mark_of(process: psutil.Process) -> str:
    try:
        return process.environ().get(MARK, "")
    except (psutil.Error, OSError):
        return ""


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _watch(mark: str) -> None:
    """Each line of input names the session to guard. The input ends when the wrapper does."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # a scheduler signals every process of a job
    session = None
    for line in sys.stdin:
        session = int(line) or None
    Tree(mark, session).kill()


if __name__ == "__main__":
    _watch(sys.argv[1])
