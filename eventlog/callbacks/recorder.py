"""What the callbacks share. Bookkeeping trouble here is a warning, and never stops training."""

import os
from threading import Lock
from typing import Any

import eventlog
from eventlog.errors import BadInput
from eventlog.training.desks import Launch
from eventlog.training.exceptions import only_warning
from eventlog.training.failing import Failure
from eventlog.training.finishing import log_location
from eventlog.training.handles import Run
from eventlog.training.meetings import Meeting

_recording = Lock()


class Recorder:
    """Follows one training after another. Every rank calls it, and rank 0 writes."""

    def __init__(self, run: Run | str | None) -> None:
        self._run = run if isinstance(run, Run) else None
        self._where = log_location(run.log) if isinstance(run, Run) else None
        name = run.name if isinstance(run, Run) else run or os.environ.get("EVLOG_RUN")
        if not name:
            raise BadInput(
                "the callback does not know which run this is",
                "Give it log.run(NAME) or the name, or start the script with `evlog run`.",
            )
        self._name = name
        self._meeting: Meeting | None = None
        self.is_training = self._has_failed = False
        if self._run is None:
            # Now, since a wrong folder is best heard of before training, and Hydra may leave it.
            self._run = Run(eventlog.open(), name)
            self._where = log_location(self._run.log)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank opens the log again."""
        return {**vars(self), "_run": None, "_meeting": None}

    def begin(self, seed: int | None, world_size: int) -> None:
        self.is_training, self._has_failed = True, False
        with only_warning("the run's start was not recorded"):
            run = self._run = self._run or Run(eventlog.open(self._where), self._name)
            meeting = self._meeting = run.meet("training")
            meeting.join()
            meeting.watch(self._record)
            if meeting.leads:
                run.desk.retry()
                run.desk.start(
                    Launch(seed=seed if run.seed is None else run.seed, world_size=world_size)
                )

    def saved(
        self, path: str, step: int, tokens: int | None = None, *, by_all: bool = False
    ) -> None:
        """With `by_all`, rank 0 first waits until each rank has made this call."""
        with only_warning(f"the checkpoint {path} was not recorded"):
            if self._run is None or self._meeting is None:
                return
            if by_all and not self._meeting.gather():
                return
            # Weights in an object store cannot be hashed, so they are only asserted.
            local = path.removeprefix("file://")
            self._run.checkpoint(None if "://" in local else local, step=step, tokens=tokens)

    def failed(self, failure: Failure) -> None:
        meeting, was_training, self.is_training = self._meeting, self.is_training, False
        if meeting is None or not was_training:
            return
        with only_warning("the failure was not recorded"):
            meeting.raise_alarm(failure)
            if meeting.leads:
                self._record(meeting.failure() or failure)
        meeting.close()

    def end(self) -> None:
        self.is_training = False
        if self._meeting is not None:
            self._meeting.close()

    def _record(self, failure: Failure) -> None:
        """Once, though both this rank and the watch on the others may come across it."""
        with _recording:
            if self._run is not None and not self._has_failed:
                self._has_failed = True
                self._run.desk.record_failure(failure)
