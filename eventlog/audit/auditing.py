"""Running the checks, and acknowledging what they find."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from eventlog.audit import checks  # noqa: F401  (importing it declares them)
from eventlog.audit.findings import (
    LOCAL_CHECKS,
    LOG_CHECKS,
    Finding,
    Here,
    acknowledgement_in,
    gather,
)
from eventlog.audit.history import History
from eventlog.audit.readable import Readable
from eventlog.errors import BadInput
from eventlog.events import FindingAcknowledged
from eventlog.log.core import LogCore
from eventlog.state.checks import require_reason
from eventlog.text import count_of, shorten

_MOST_EVENTS = 8
_SHORTEST_ID = 4


class Audit(Struct, Readable, frozen=True):
    """The findings after `size` events, gravest first."""

    size: int
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        """Whether every error and warning is acknowledged."""
        return not any(finding.is_open for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **msgspec.to_builtins(self)}

    def lines(self) -> Iterator[str]:
        for finding in sorted(self.findings, key=lambda each: each.acknowledged is not None):
            yield from finding_lines(finding)
            yield ""
        counts = Counter("acknowledged" if f.acknowledged else f.severity for f in self.findings)
        tally = [count_of(counts[kind], kind) for kind in ("error", "warning")]
        tally += [f"{counts[kind]:,} {kind}" for kind in ("info", "acknowledged") if counts[kind]]
        yield f"{count_of(self.size, 'event')} audited: {', '.join(tally)}."


def finding_lines(finding: Finding) -> Iterator[str]:
    accepted = finding.acknowledged
    yield f"{'acknowledged ' * bool(accepted)}{finding.severity} {finding.code} [{finding.id}]"
    yield f"  {finding.message}"
    if events := [f"#{seq}" for seq in finding.events[-_MOST_EVENTS:]]:
        hidden = finding.event_count - len(events)
        yield f"  Events: {', '.join(events)}" + f" and {hidden:,} earlier" * bool(hidden)
    if accepted:
        yield f"  Accepted by {accepted.signer} at #{accepted.seq}: {accepted.reason}"
    elif finding.advice:
        yield f"  To do: {finding.advice}"


def findings_in(history: History, here: Here | None = None) -> list[Finding]:
    """Without `here`, the same log always gives the same findings."""
    seen = [(code, look(history)) for code, look in LOG_CHECKS]
    if here is not None:
        seen += [(code, look(history, here)) for code, look in LOCAL_CHECKS]
    return gather(history, seen)


def audit(log: LogCore, hash_all: bool = False) -> Audit:
    here = Here(log, datetime.now(UTC), hash_all)
    return log.query(lambda index: Audit(index.size, findings_in(History(index), here)))


def acknowledge(log: LogCore, finding_id: str, reason: str, hash_all: bool = False) -> Finding:
    """Accept a finding as it stands, with a signed event. It is safe to repeat."""
    require_reason(reason, "an acknowledgement")
    result = audit(log, hash_all)
    finding = _find(result, finding_id)
    if finding.acknowledged is not None:
        return finding
    event = FindingAcknowledged(finding.id, finding.code, reason, result.size)
    _, receipt = log.transact(lambda transaction: transaction.record(event))
    assert receipt is not None
    return msgspec.structs.replace(finding, acknowledged=acknowledgement_in(receipt.events[0]))


def _find(result: Audit, text: str) -> Finding:
    start = text.strip().strip("[]").lower()
    matches = [finding for finding in result.findings if finding.id.startswith(start)]
    if len(matches) != 1 or len(start) < _SHORTEST_ID:
        raise BadInput(
            f"{shorten(text, 40)!r} is not the id of one finding",
            "`evlog audit` shows each id in brackets.",
        )
    return matches[0]
