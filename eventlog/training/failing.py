"""Failures: of a claim, which frees its shards, and of a run, which frees nothing."""

import os
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from eventlog.errors import BadInput, Refused
from eventlog.events import ClaimFailed, CursorReset, Evidence, RunFailed, ShardsUnready
from eventlog.events.codec import validate
from eventlog.host.feedback import Progress
from eventlog.log.core import LogCore
from eventlog.masking import find_secret, mask
from eventlog.shardset import ShardSet
from eventlog.state import checks
from eventlog.state.fold import RULES
from eventlog.state.ledger import ByDataset, Claim, ClosedClaim, Ledger, add_shards
from eventlog.state.subject import subject_of
from eventlog.state.transaction import Transaction
from eventlog.state.view import Shards, frozen
from eventlog.text import count_of, shorten
from eventlog.training.plans import put_in_plan

if TYPE_CHECKING:
    from eventlog.diagnosis import Diagnosis


class Failure(Struct, frozen=True):
    """Why something failed: the fields that every failure event shares."""

    reason: str
    cause: str | None = None
    evidence: Evidence | None = None
    exit_status: int | None = None


class Failed(Struct, frozen=True):
    claim: str
    run: str
    cause: str | None
    freed: dict[str, Shards]
    kept: dict[str, Shards]
    """Back in the run's plan: they came from it, or a checkpoint holds part of them."""
    quarantined: dict[str, Shards] = {}


class Reset(Struct, frozen=True):
    seq: int
    dataset: str
    to: int
    shards: Shards
    """Those that are free again."""
    cause: str | None


def diagnose_file(path: str | os.PathLike[str]) -> "Diagnosis":
    """Why a training job stopped and how far it got, from its output. Secrets are masked."""
    from eventlog.diagnosis import diagnose

    size = os.path.getsize(path) if os.path.isfile(path) else None
    with Progress("Reading the log", size, in_bytes=True) as progress:
        found = diagnose(path, progress.advance)
    return structs.replace(found, evidence=[mask(line) for line in found.evidence])


def explain(reason: str, evidence_file: str | None = None) -> Failure:
    """A user's reason, with the cause that a training log shows or else that the reason names."""
    from eventlog.diagnosis import cause_of_reason
    from eventlog.host.hashing import hash_files

    cause, evidence = "unknown", None
    if evidence_file is not None:
        found, is_file = diagnose_file(evidence_file), os.path.isfile(evidence_file)
        cause, lines = found.cause, found.evidence
        digest = hash_files([evidence_file])[0].sha256 if is_file else None
        name = os.path.basename(evidence_file)
        evidence = Evidence(lines, found.progress, found.step, found.total, name, digest)
    if cause in ("unknown", "none") and (named_cause := cause_of_reason(reason)) != "unknown":
        cause = named_cause
    # A known secret is left in, for the write path to refuse as in any typed field.
    reason = reason if find_secret(reason) else mask(reason)
    return Failure(reason, None if cause == "unknown" else cause, evidence)


def reset(log: LogCore, name: str, to: int, failure: Failure) -> Reset:
    [event] = validate([CursorReset(name, to, failure.reason, failure.evidence, failure.cause)])

    def work(transaction: Transaction) -> Reset:
        ledger, seq = transaction.ledger, transaction.ledger.size
        [(dataset, voided)] = subject_of(ledger, RULES[CursorReset](ledger, event)).shards.items()
        transaction.add_valid([event])
        return Reset(seq, dataset, to, Shards(voided), failure.cause)

    return log.write(work)


def fail(log: LogCore, claim_id: str, failure: Failure, max_attempts: int | None = None) -> Failed:
    """End a claim or plan. After `max_attempts` failures of one shard, quarantine it."""
    checks.require_reason(failure.reason, "a failure")

    def work(transaction: Transaction) -> Failed:
        ledger = transaction.ledger
        claim, closed = open_claim(ledger, claim_id)
        if claim is None:
            assert closed is not None
            if closed.outcome == "done":
                raise Refused(
                    f"claim {claim_id} was finished at event {closed.seq}",
                    "If its weights were thrown away, use `evlog rollback`.",
                )
            return Failed(claim_id, closed.run, failure.cause, {}, {})
        held = {name: shards.copy() for name, shards in claim.shards.items()}
        event = ClaimFailed(claim.id, claim.run, **structs.asdict(failure))
        kept = end_claim(transaction, claim, event)
        quarantined = (
            _quarantine(transaction, held, max_attempts, event.reason) if max_attempts else {}
        )
        freed = {name: s for name in held if (s := held[name] - kept.get(name, ShardSet()))}
        return Failed(
            claim.id, claim.run, event.cause, frozen(freed), frozen(kept), frozen(quarantined)
        )

    return log.write(work)


def record_failure(log: LogCore, run: str, failure: Failure, claim_id: str | None = None) -> None:
    """Record a failure that frees nothing. With a claim, that stays open, its outcome unknown."""

    def work(transaction: Transaction) -> None:
        name = checks.require_run(transaction.ledger, run).name
        transaction.record(RunFailed(name, claim=claim_id, **structs.asdict(failure)))

    log.write(work)


def open_claim(ledger: Ledger, claim_id: str) -> tuple[Claim | None, ClosedClaim | None]:
    """A claim if it is open, and otherwise how it ended."""
    claim = ledger.claims.get(claim_id)
    closed = None if claim else ledger.closed_claims.get(claim_id)
    if claim is None and closed is None:
        raise BadInput(
            f"there is no claim {shorten(claim_id, 40)!r}", "`evlog status` lists the open ones."
        )
    return claim, closed


def shards_to_keep(ledger: Ledger, claim: Claim, dataset: str, is_takeover: bool) -> ShardSet:
    """Those that go back to the run's plan when a claim ends, rather than becoming free."""
    shards = claim.shards[dataset]
    if claim.plan in ledger.claims or (is_takeover and claim.uncertain):
        return shards.copy()
    return shards & ledger.runs[claim.run].partial.get(dataset, ShardSet())


def end_claim(transaction: Transaction, claim: Claim, event: ClaimFailed) -> ByDataset:
    """Write a claim's end. Returns the shards that were kept in its run's plan."""
    ledger, names = transaction.ledger, list(claim.shards)
    kept: ByDataset = {}
    for name in names:
        add_shards(kept, name, shards_to_keep(ledger, claim, name, event.outcome == "taken-over"))
    reused = {name: shards & claim.reused.get(name, ShardSet()) for name, shards in kept.items()}
    transaction.record(event)
    for name, shards in kept.items():
        run = ledger.runs[claim.run]
        put_in_plan(transaction, run, name, shards - reused[name], kept=True)
        put_in_plan(transaction, run, name, reused[name], claim.reuse, kept=True)
    for name in names:
        transaction.settle_cursor(ledger.datasets[name], only_back=True)
    return kept


def _quarantine(transaction: Transaction, held: ByDataset, limit: int, reason: str) -> ByDataset:
    quarantined: ByDataset = {}
    for name, shards in held.items():
        failures = transaction.ledger.datasets[name].failures
        for shard in [shard for shard in failures if shard in shards and failures[shard] >= limit]:
            why = f"failed {count_of(failures[shard], 'time')}, last with: {reason}"
            transaction.record(ShardsUnready(name, [shard], why))
            add_shards(quarantined, name, [shard])
    return quarantined
