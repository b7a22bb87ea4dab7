"""Follows how far one launch has trained."""

import re
from dataclasses import dataclass

from eventlog.diagnosis.lines import excerpt
from eventlog.diagnosis.patterns import first_match, patterns


@dataclass(frozen=True)
class Count:
    """A step or epoch counter, as one line shows it."""

    at: int
    total: int | None
    line: str

    @classmethod
    def of(cls, match: re.Match[str]) -> "Count":
        total = int((match.groupdict().get("total") or "0").replace(",", ""))
        at = int(match["at"].replace(",", ""))
        return cls(at, total or None, excerpt(match.string, match.start()))

    @property
    def complete(self) -> bool:
        return self.total is not None and self.at >= self.total

    def restarts(self, earlier: "Count | None") -> bool:
        return earlier is None or self.total != earlier.total or self.at < earlier.at


@dataclass(frozen=True)
class Reading:
    """What one line says of training. `certain` is false for a bar with no label."""

    step: Count | None
    epoch: Count | None
    loss: str | None
    certain: bool


def reading_of(line: str) -> Reading | None:
    known = patterns()
    bar = first_match(known.bars, line)
    step = bar or first_match(known.steps, line)
    epoch = first_match(known.epochs, line)
    loss = first_match(known.losses, line)
    found = step or loss or epoch
    if not found:
        return None
    label = line[: found[1].start()]
    if known.words.other_work.search(label):
        return None
    certain = bool(not bar or loss or epoch or known.words.training_label.search(label))
    # A prefix such as "[rank0]:" or a time stamp is not a label.
    if not certain and re.search(r"[^\W\d]{3}[^\]]{0,40}$", label):
        return None
    return Reading(
        step=Count.of(step[1]) if step else None,
        epoch=Count.of(epoch[1]) if epoch else None,
        loss=excerpt(line, loss[1].start()) if loss else None,
        certain=certain,
    )


@dataclass
class Progress:
    step: Count | None = None
    epoch: Count | None = None
    aside: Count | None = None  # A bar with no label, taken for evaluation until shown otherwise.
    loss: str | None = None  # The last line that gave a loss.
    finish: str | None = None  # The line that declared training over.
    certain: bool = False  # More than a bar with no label says that this is training.
    moved: bool = False
    repeats: bool = False  # The counter has started again, so its total is not the job's.
    epoch_over: bool = False
    has_epochs: bool = False  # The settings ask for several.
    is_only_said: bool = False  # Plain words ended a training of which nothing else was seen.
    is_checking: bool = False  # An evaluation began before any training.

    def is_new_launch(self, reading: Reading, *, failed: bool) -> bool:
        """Whether this reading starts over, after the launch finished or failed."""
        step = reading.step
        if self.finish and step is None:
            return "{'loss':" in (reading.loss or "")
        if self.finish and step and self.step is None and re.search("[━╸╺]", step.line):
            return False  # Rich draws its bar into a file only once, after the closing message.
        if step is None or not (failed or self.finish) or self._is_second_counter(step):
            return False
        if self.step is None and not self.finish:
            return step.at == 0
        if reading.certain:
            return step.restarts(self.step)
        # A bar is drawn once more as a dying process closes it.
        closing = self.aside is not None and step.total == self.aside.total
        return failed and not closing and step.restarts(self.step)

    def update(self, reading: Reading) -> bool:
        """Take in a reading, and return whether it shows that training moved on."""
        before = self._place()
        if reading.epoch:
            if self.epoch and reading.epoch.at != self.epoch.at:
                self.epoch_over, self.finish = False, None
            self.epoch = reading.epoch
        if reading.loss:
            self.loss = reading.loss
            if not reading.step:
                self._resume_lower()
                self.confirm_training()
                self.epoch_over |= bool(reading.epoch) and (not self.step or self.step.complete)
        if reading.step and not reading.certain and self._is_aside(reading.step):
            self.aside = reading.step
        elif reading.step and not self._is_second_counter(reading.step):
            self._move_to(reading.step, certain=reading.certain)
        self.certain |= bool(reading.loss or (reading.step and reading.certain))
        return self._place() != before

    def _resume_lower(self) -> None:
        """A loss under an open bar of training's own length shows a relaunch, not an evaluation."""
        aside, step = self.aside, self.step
        if aside and step and aside.total == step.total and not (aside.complete or self.finish):
            self._move_to(aside, certain=True)

    def confirm_training(self) -> None:
        """Training is under way, so an open bar that was set aside after a full one is its bar."""
        earlier_is_over = self.finish or not self.step or self.step.complete
        if self.aside and not self.aside.complete and earlier_is_over:
            if self.finish:
                self.finish, self.loss, self.epoch, self.moved = None, None, None, False
            self._move_to(self.aside, certain=True)

    def verdict(self) -> str:
        if self.finish:
            return "finished"
        if self.step and self.step.complete and not self.certain:
            return "unknown"
        if self.epoch and self.epoch.complete and self.epoch_over:
            return "finished"
        if self.step and self.step.complete and not self.epoch:
            return "unknown" if self.repeats else "finished"
        if self.step and not self.moved:
            return "unknown" if self.loss else "none"
        return "partial" if self.moved or self.loss else "unknown"

    def is_end_doubtful(self) -> bool:
        """Whether what finished may have been a first epoch, or the training of a tokenizer."""
        return self.is_only_said if self.finish else self.has_epochs and not self.epoch

    def evidence(self) -> list[str]:
        lines = [self.epoch and self.epoch.line, self.step.line if self.step else self.loss]
        return [line for line in (*lines, self.finish) if line]

    def _place(self) -> tuple[object, ...]:
        counted = self.step and (self.step.at, self.step.total)
        return counted or self.loss, self.epoch and self.epoch.at

    def _is_second_counter(self, step: Count) -> bool:
        """A count with no total, printed beside one that has a total."""
        return step.total is None and self.step is not None and self.step.total is not None

    def _is_aside(self, bar: Count) -> bool:
        if self.finish:
            return bar.restarts(self.step)
        if self.is_checking and self.step is None and not self.loss:
            return True
        if self.step and self.certain and self.step.total == bar.total and not self.step.complete:
            # An evaluation of just as many steps starts below training's, and runs to its end.
            is_going_on = self.aside and not self.aside.complete and bar.at >= self.aside.at
            return bar.at < self.step.at or bool(is_going_on)
        if self.step is None or self.step.total in (None, bar.total):
            return self.step is not None and self.step.total is None and self.certain
        return self.certain or not (self.step.complete or (bar.total or 0) > (self.step.total or 0))

    def _move_to(self, step: Count, *, certain: bool) -> None:
        last = self.step
        if last and step.total != last.total and not self.certain:
            self.moved = False  # The earlier bar was never shown to be training.
        self.repeats |= bool(
            last and last.complete and step.total == last.total and step.at < last.at
        )
        self.moved |= step.at > 0
        self.certain |= certain
        self.step, self.aside, self.epoch_over = step, None, step.complete
