"""Weighs the lines of a log, to find what ended its last launch."""

from dataclasses import dataclass, field

import msgspec

from eventlog.diagnosis.lines import excerpt
from eventlog.diagnosis.patterns import first_match, patterns
from eventlog.diagnosis.progress import Progress, Reading, reading_of

# A failure is dropped once training has moved on this many times. Another rank can log one
# more step after an error, and a job that is sent a signal often has a period of grace.
_STEPS_AFTER_ERROR = 2
_STEPS_AFTER_SIGNAL = 50


class Diagnosis(msgspec.Struct, frozen=True):
    """Why a job stopped and how far it got, with the lines that show it."""

    cause: str
    progress: str
    step: int | None
    total: int | None
    evidence: list[str]
    advice: str | None
    signalled: bool = False
    """Whether it was told to stop, from outside."""


@dataclass
class Failure:
    cause: str
    line: str
    signal: bool
    steps_since: int = 0


@dataclass
class Launch:
    """The newest launch in a log. Each new one replaces all that came before it."""

    progress: Progress = field(default_factory=Progress)
    failure: Failure | None = None
    exited: bool = False
    ignoring: bool = False  # Python has said that it ignores the next exception.
    has_traceback: bool = False
    may_have_restarted: bool = False

    def read(self, line: str) -> None:
        if self._read_failure(line):
            return
        if found := first_match(patterns().markers, line):
            self._mark(found[0].means, excerpt(line, found[1].start()))
        elif reading := reading_of(line):
            self._advance(reading)

    def diagnosis(self) -> Diagnosis:
        progress = self.progress.verdict()
        if self.failure and progress == "finished" and self.progress.is_end_doubtful():
            progress = "unknown"
        evidence = self.progress.evidence() if progress != "unknown" else []
        step = self.progress.step if progress != "unknown" else None
        if self.failure:
            cause = self.failure.cause
            evidence.insert(0, self.failure.line)
        else:
            cause = "none" if progress == "finished" else "unknown"
        return Diagnosis(
            cause=cause,
            progress=progress,
            step=step.at if step else None,
            total=step.total if step else None,
            evidence=list(dict.fromkeys(evidence)),
            advice=patterns().causes[cause].advice,
            signalled=bool(self.failure and self.failure.signal),
        )

    def _read_failure(self, line: str) -> bool:
        known = patterns()
        if not (found := first_match(known.failures, line)):
            return False
        rule, match = found
        if not rule.signal:
            if known.words.harmless.search(line):
                return False
            if known.words.harmless_before.search(line, 0, match.start()):
                return False
            if self.ignoring:
                self.ignoring = rule.cause == "unknown"  # The traceback's heading comes first.
                return True
        is_fresh = self.may_have_restarted and (rule.cause != "unknown" or not rule.ends)
        if is_fresh or (rule.begins and (self.progress.step or self.progress.finish)):
            self._start_over()
        self.exited |= rule.ends
        self.has_traceback |= "traceback" in rule.anchors
        if self._gives_way_to(rule.cause):
            self.failure = Failure(rule.cause, excerpt(line, match.start()), rule.signal)
        return True

    def _gives_way_to(self, cause: str) -> bool:
        """The first failure is the root cause, unless a later one explains more."""
        if self.failure is None:
            return True
        if cause == "unknown":
            return False
        return (
            self.failure.cause in ("unknown", *patterns().causes[cause].overrides)
            or self.failure.steps_since >= _STEPS_AFTER_ERROR
        )

    def _mark(self, means: str, line: str) -> None:
        match means:
            case "launch":
                self._start_over()
            # One rank can fail while another is still starting, which is no new launch.
            case "startup" if self.failure and (self.exited or self.progress.step):
                self._start_over()
            case "perhaps" if self.failure and (self.exited or self.progress.step):
                self.may_have_restarted = True
            case "finished":
                if self.may_have_restarted:
                    self._start_over()
                self.progress.is_only_said = False
                self._finish(line)
            case "closing" if not self._has_just_died():
                seen = self.progress
                seen.is_only_said |= not (seen.step or seen.loss or seen.finish)
                self._finish(line)
            case "epochs":
                self.progress.has_epochs = True
            case "checking":
                self.progress.is_checking = self.progress.step is None
            case "training":
                self.progress.confirm_training()
            case "ignored":
                self.ignoring = True
            case "chained" if self.failure and self.failure.cause == "exception":
                self.failure.cause = "unknown"  # The exception that follows takes its place.

    def _has_just_died(self) -> bool:
        if (failure := self.failure) is None or (failure.steps_since and not self.exited):
            return False
        return self.exited or self.has_traceback or failure.cause != "exception"

    def _finish(self, line: str) -> None:
        # Trainers that stop early on a signal print their usual closing lines.
        if self.failure and self.failure.signal and self.progress.verdict() != "finished":
            return
        if self.progress.finish:
            self.progress.confirm_training()  # A bar between two endings was a second training.
        self.progress.finish = line
        if self.failure and (self.failure.steps_since or not self.failure.signal):
            self.failure, self.exited = None, False

    def _advance(self, reading: Reading) -> None:
        is_new = self.progress.is_new_launch(reading, failed=self.failure is not None)
        if is_new or (self.may_have_restarted and reading.step and reading.certain):
            self._start_over()
        if not self.progress.update(reading):
            return
        self.ignoring = False
        if failure := self.failure:
            failure.steps_since += 1
            limit = _STEPS_AFTER_SIGNAL if failure.signal else _STEPS_AFTER_ERROR
            if failure.steps_since >= limit or self.progress.verdict() == "finished":
                self.failure, self.exited, self.may_have_restarted = None, False, False

    def _start_over(self) -> None:
        self.progress, self.failure = Progress(), None
        self.exited = self.ignoring = self.has_traceback = self.may_have_restarted = False
