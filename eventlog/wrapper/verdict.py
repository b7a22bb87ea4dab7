"""Decides from a command's end whether it trained. It reads nothing and writes nothing."""

import signal
from signal import Signals

from msgspec import Struct

from eventlog.diagnosis import Diagnosis
from eventlog.training.exceptions import as_reason
from eventlog.training.failing import Failure
from eventlog.wrapper.supervisor import Exit, Supervisor


class Fault(Struct, frozen=True):
    """Why a claim is not consumed, and the wrapper's exit status."""

    reason: str
    cause: str
    status: int


def fault_of(
    what: str, end: Exit, supervisor: Supervisor, found: Diagnosis, reported: Failure | None = None
) -> Fault | None:
    """None if the command ended well. `what` names it in the reason."""
    shown = cause_in(found)
    if end.has_stalled:
        # What a command prints as it is being killed explains nothing.
        reason = f"{what} printed nothing for {supervisor.stall:g} s, and was ended"
        return Fault(reason, "stalled", 1)
    if stop := supervisor.stopped_by:
        # A trainer that saves and exits 0 when told to stop has not finished its shard.
        return stopped_by(what, stop, shown, end.status)
    if reported is not None:
        cause = reported.cause if shown in ("unknown", "exception") else shown
        return Fault(f"{what} reported: {reported.reason}", cause or shown, end.status or 1)
    if end.status:
        how = f"exited with status {end.status}"
        if end.killed_by is not None:
            how = f"was killed by {_name_of(end.killed_by)}"
        detail = f": {found.evidence[0]}" if shown != "unknown" and found.evidence else ""
        return Fault(as_reason(f"{what} {how}{detail}"), shown, end.status)
    if (warning := supervisor.warned_by) and found.progress in ("none", "partial"):
        return Fault(f"{what} stopped short after {warning.name}", shown, 1)
    if found.signalled and shown != "time-limit" and found.progress in ("none", "partial"):
        # Lightning exits 0 on SIGTERM. A trainer's own time limit may be how a shard ends.
        return Fault(as_reason(f"{what} stopped short: {found.evidence[0]}"), shown, 1)
    return None


def stopped_by(what: str, stop: Signals, shown: str = "unknown", status: int = 0) -> Fault:
    if shown not in ("time-limit", "preempted", "cancelled"):
        shown = "interrupted"
    return Fault(f"{what} was stopped by {stop.name}", shown, status or 128 + stop)


def cause_in(found: Diagnosis) -> str:
    """For a command that is known to have failed, though its output may not show it."""
    return "unknown" if found.cause == "none" else found.cause


def _name_of(number: int) -> str:
    return Signals(number).name if number in {*signal.Signals} else f"signal {number}"
