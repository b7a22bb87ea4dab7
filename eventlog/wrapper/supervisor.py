"""Runs commands: passes signals on, ends a stalled one, and leaves no process behind."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from signal import Signals
from time import monotonic, time
from typing import Any, Self

from msgspec import Struct

from eventlog.errors import BadInput
from eventlog.events import Holder
from eventlog.host.feedback import notice
from eventlog.training import processes
from eventlog.training.holders import mark_of
from eventlog.wrapper.output import Relay, Transcript

# These go to the command's process group, as from a terminal.
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
# These go to the command alone, since they kill a helper process that does not expect them.
_WARNINGS = (signal.SIGUSR1, signal.SIGUSR2)

_LINGER_SECONDS = 3
_GRACE_SECONDS = 5
_GRACE_AFTER_STOP_SECONDS = 30


class Exit(Struct, frozen=True):
    status: int
    """As a shell gives it: 128 plus the number of a signal that killed the command."""
    killed_by: int | None
    has_stalled: bool
    stragglers_since: float | None
    """When the command exited, if it left processes that then had to be ended."""


class Supervisor:
    """Each command gets a session of its own, so that a Ctrl-C reaches it once, through us."""

    def __init__(self, holder: Holder, stall: float | None, keep_stdout_clear: bool) -> None:
        self.stopped_by: Signals | None = None
        self.warned_by: Signals | None = None
        self.stall = stall
        self._keep_stdout_clear = keep_stdout_clear
        self._mark = mark_of(holder) + os.urandom(4).hex()
        self._child: subprocess.Popen[bytes] | None = None
        self._relay: Relay | None = None
        self._unsent: list[int] | None = None
        self._awake_since = 0.0
        self._old_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        # The watchdog sees its input close however we die, and then kills what we started.
        self._watchdog = subprocess.Popen(
            [sys.executable, "-P", processes.__file__, self._mark],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if "EVLOG_" not in name},
            start_new_session=True,
        )
        handlers: dict[int, Callable[[int, Any], None]] = {
            **dict.fromkeys((*_STOPS, *_WARNINGS), self._on_signal),
            signal.SIGTSTP: self._on_suspend,
            signal.SIGWINCH: self._on_resize,
        }
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    self._old_handlers[number] = signal.signal(number, handler)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._old_handlers.items():
            signal.signal(number, handler)
        self._watchdog.kill()
        self._watchdog.communicate()

    def run(
        self, command: list[str], environment: Mapping[str, str], transcript: Transcript
    ) -> Exit:
        """Returns once the command and all that it started have ended."""
        relay = Relay(transcript, self._keep_stdout_clear)
        try:
            child = self._start(command, environment, relay)
            tree = processes.Tree(self._mark, child.pid)
            try:
                has_stalled = self._wait(child, relay, tree)
                since = None if has_stalled else self._end_stragglers(tree)
            except BaseException:
                tree.kill()
                raise
        finally:
            self._child = self._relay = None
            self._guard(0)
            relay.finish()
        code = child.poll()
        code = -signal.SIGKILL if code is None else code
        status, killed_by = (128 - code, -code) if code < 0 else (code, None)
        return Exit(status, killed_by, has_stalled, since)

    def _start(
        self, command: list[str], environment: Mapping[str, str], relay: Relay
    ) -> subprocess.Popen[bytes]:
        self._unsent = []
        try:
            child = subprocess.Popen(
                command,
                stdout=relay.stdout,
                stderr=relay.stderr,
                env={**environment, processes.MARK: self._mark},
                close_fds=False,  # such as the shell's <(...). Our own close by themselves.
                start_new_session=True,
            )
            self._child, self._relay = child, relay
        except OSError as error:
            raise BadInput(
                f"{command[0]} cannot be run: {error.strerror}",
                "Check its path and permissions, and that a script starts with #!",
            ) from None
        finally:
            unsent, self._unsent = self._unsent, None
            relay.start()
        self._guard(child.pid)
        for number in unsent:
            self._send(number)
        return child

    def _wait(self, child: subprocess.Popen[bytes], relay: Relay, tree: processes.Tree) -> bool:
        """Returns whether the command had to be ended for its silence."""
        while True:
            with suppress(subprocess.TimeoutExpired):
                child.wait(None if self.stall is None else min(self.stall / 4, 1))
                return False
            silence = min(relay.silence(), monotonic() - self._awake_since)
            if self.stall is not None and silence >= self.stall:
                notice(f"no output for {self.stall:g} s: ending the command")
                self._end(tree, _GRACE_SECONDS)
                return True

    def _end_stragglers(self, tree: processes.Tree) -> float | None:
        exited = time()
        # A stop can end a shell at once, while the trainer below it is still saving.
        if tree.wait(_GRACE_AFTER_STOP_SECONDS if self.stopped_by else _LINGER_SECONDS):
            return None
        notice(f"ending what the command left running: process {_listed(tree)}")
        self._end(tree, _GRACE_SECONDS)
        return exited

    def _end(self, tree: processes.Tree, grace: float) -> None:
        if not tree.end(grace):
            notice(f"process {_listed(tree)} cannot be killed")

    def _guard(self, session: int) -> None:
        assert self._watchdog.stdin is not None
        with suppress(OSError):
            self._watchdog.stdin.write(b"%d\n" % session)

    def _on_signal(self, number: int, _: object) -> None:
        """Between commands, a first stop lets the bookkeeping finish, and a second does not."""
        is_repeat = number in _STOPS and self.stopped_by is not None
        if number in _STOPS:
            self.stopped_by = Signals(number)
        else:
            self.warned_by = Signals(number)
        if self._child is not None:
            self._send(number)
        elif self._unsent is not None:
            self._unsent.append(number)
        elif is_repeat:
            raise KeyboardInterrupt

    def _send(self, number: int) -> None:
        if self._child is not None:
            with suppress(OSError):
                (os.kill if number in _WARNINGS else os.killpg)(self._child.pid, number)

    def _on_suspend(self, *_: object) -> None:
        tree = processes.Tree(self._mark, self._child.pid if self._child else None)
        tree.send(signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        tree.send(signal.SIGCONT)
        self._awake_since = monotonic()

    def _on_resize(self, *_: object) -> None:
        if self._relay is not None:
            self._relay.resize()
            self._send(signal.SIGWINCH)


def _listed(tree: processes.Tree) -> str:
    return ", ".join(str(process.pid) for process in tree.alive())
