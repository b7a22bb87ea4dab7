"""Resets, failures and rollbacks, in the one shape that `why`, reports and tables share."""

from datetime import datetime

from msgspec import Struct, field

from eventlog.audit.history import time_of
from eventlog.cache.index import Entry
from eventlog.chain.lines import Imported
from eventlog.events import Evidence
from eventlog.events.base import Shard


class Signed(Struct, frozen=True, kw_only=True):
    """Who recorded a fact, and when it happened: None for an imported one that has no time."""

    seq: int
    time: datetime | None
    signer: str
    imported: Imported | None

    @property
    def when(self) -> str:
        return "time unknown" if self.time is None else f"{self.time:%Y-%m-%d %H:%M} UTC"

    @property
    def who(self) -> str:
        if self.imported is None:
            return f"signed by {self.signer}"
        author = f", by {self.imported.author}" if self.imported.author else ""
        return f"imported from {self.imported.source}{author}; import signed by {self.signer}"


class Reset(Signed, frozen=True, kw_only=True):
    dataset: str
    from_: int = field(name="from")
    to: int
    pass_: int = field(name="pass")
    shards: list[Shard]
    """Those that it voided."""
    reason: str
    cause: str
    evidence: Evidence | str | None


class Failure(Signed, frozen=True, kw_only=True):
    run: str
    claim: str | None
    outcome: str
    """`failed`, `taken-over` or `rolled-back`; `unknown` if the claim stayed open."""
    shards: dict[str, list[Shard]]
    reason: str
    cause: str
    evidence: Evidence | None


class Rollback(Signed, frozen=True, kw_only=True):
    run: str
    to: str
    reason: str


def reset_in(entry: Entry) -> Reset:
    [(dataset, voided)] = entry.subject.shards.items()
    return Reset(
        seq=entry.seq,
        time=time_of(entry),
        signer=entry.signer,
        imported=entry.imported,
        dataset=dataset,
        from_=entry.subject.cursor or 0,
        to=entry.data.to,
        pass_=entry.subject.in_pass or 1,
        shards=list(voided),
        reason=entry.data.reason,
        cause=cause_of(entry),
        evidence=entry.data.evidence,
    )


def failure_in(entry: Entry) -> Failure:
    """From a `claim.failed` or a `run.failed`."""
    event = entry.data
    return Failure(
        seq=entry.seq,
        time=time_of(entry),
        signer=entry.signer,
        imported=entry.imported,
        run=event.run,
        claim=event.claim,
        outcome=getattr(event, "outcome", "unknown" if event.claim else "failed"),
        shards={name: list(shards) for name, shards in entry.subject.shards.items()},
        reason=event.reason,
        cause=cause_of(entry),
        evidence=event.evidence,
    )


def rollback_in(entry: Entry) -> Rollback:
    event = entry.data
    return Rollback(
        seq=entry.seq,
        time=time_of(entry),
        signer=entry.signer,
        imported=entry.imported,
        run=event.run,
        to=event.run + ("@start" if event.checkpoint is None else f"@#{event.checkpoint}"),
        reason=event.reason,
    )


def cause_of(entry: Entry) -> str:
    """As recorded, or else as the reason names it."""
    if recorded := entry.data.cause:
        return str(recorded)
    from eventlog.diagnosis import cause_of_reason

    return cause_of_reason(entry.data.reason)


def evidence_lines(evidence: Evidence | str | None) -> list[str]:
    if not isinstance(evidence, Evidence):
        return evidence.splitlines() if evidence else []
    facts = [evidence.file or "a training log"]
    facts += [f"sha256 {evidence.sha256[:12]}"] if evidence.sha256 else []
    facts += [f"progress {evidence.progress}"] if evidence.progress else []
    if evidence.step is not None:
        facts.append(f"step {evidence.step}" + (f" of {evidence.total}" if evidence.total else ""))
    return [", ".join(facts), *evidence.lines]
