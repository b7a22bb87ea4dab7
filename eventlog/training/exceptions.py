"""Exceptions in a training script: as failures to record, and as trouble to survive."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from eventlog.events import Evidence
from eventlog.host.feedback import notice
from eventlog.masking import mask
from eventlog.text import printable, shorten
from eventlog.training.failing import Failure

_LONGEST_REASON = 400
_LONGEST_READ = 100_000


def failure_of(error: BaseException) -> Failure:
    """An exception's own words, with the cause that its traceback shows."""
    from eventlog.diagnosis import Diagnoser

    report = traceback.TracebackException.from_exception(error)
    diagnoser = Diagnoser()
    diagnoser.feed("".join(report.format()).encode(errors="replace"))
    found = diagnoser.result()
    cause: str | None = found.cause
    if cause in ("unknown", "none"):
        cause = "exception" if isinstance(error, Exception) else None
    evidence = Evidence(masked_lines(found.evidence)) if found.evidence else None
    return Failure(as_reason("".join(report.format_exception_only())), cause, evidence)


def as_reason(text: str) -> str:
    """Captured text as one short line, without secrets."""
    return shorten(printable(" ".join(mask(text[:_LONGEST_READ]).split())), _LONGEST_REASON)


def masked_lines(lines: list[str]) -> list[str]:
    """Masked together, since a private key spans several."""
    return mask("\n".join(lines)).splitlines()


@contextmanager
def only_warning(what: str) -> Iterator[None]:
    """For bookkeeping that must neither stop training nor hide the script's own exception."""
    try:
        yield
    except Exception as error:
        notice(f"{what}: {' '.join(mask(str(error)).split()) or repr(error)}")
