"""Starting a run, perhaps from another's weights."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from eventlog.errors import Refused
from eventlog.events import Provenance, Resume, RunStarted
from eventlog.events.base import named
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.state.checks import check_run_name
from eventlog.state.ledger import Ledger, Run, nfc
from eventlog.state.lineage import newest_checkpoint
from eventlog.state.transaction import Transaction
from eventlog.state.weights import Weights, ancestry, find_weights
from eventlog.training.rollback import RolledBack, refuse_abandoned, roll_back


class Started(Struct, frozen=True):
    run: str
    resumed_from: str | None
    provenance: Provenance
    rolled_back: RolledBack | None
    """What resuming from the run's own earlier checkpoint gave back."""


def start(log: LogCore, name: str, resume: str | None = None, **facts: Any) -> Started:
    """Record a launch, unless it is just like the last. `facts` go to `provenance.gather`."""
    from eventlog.training.provenance import gather

    name = nfc(name)
    earlier = log.read(lambda ledger: ledger.runs[name].provenance if name in ledger.runs else None)
    provenance = gather(log, earlier, **facts)

    def work(transaction: Transaction) -> Started:
        ledger = transaction.ledger
        check_run_name(ledger, name)
        run, source, rolled_back = ledger.runs.get(name), None, None
        if resume is not None:
            weights = find_weights(ledger, resume)
            if weights.run is not run:
                source = _new_source(ledger, run, weights, is_exact=nfc(resume) not in ledger.runs)
            elif is_earlier(ledger, weights):
                rolled_back = roll_back(transaction, weights, f"resumed from {resume}")
        if run is None or source is not None or run.provenance != provenance:
            transaction.record(RunStarted(name, source, provenance))
        chain = ancestry(ledger, Weights(ledger.runs[name], None, 0))
        return Started(name, str(chain[-2]) if len(chain) > 1 else None, provenance, rolled_back)

    started = log.write(work)
    if back := started.rolled_back:
        freed = ", ".join(named(*each) for each in back.freed.items()) or "no shard"
        notice(f"{back.run} was rolled back to {back.checkpoint}, which frees {freed}")
    return started


def starter(log: LogCore, name: str) -> Callable[[Transaction], Run]:
    """For a plan or claim: gives the run inside a transaction, and starts it if it is new."""
    name, provenance = nfc(name), Provenance()
    if not log.read(lambda ledger: name in ledger.runs):
        from eventlog.training.provenance import gather

        provenance = gather(log, None)

    def get_run(transaction: Transaction) -> Run:
        if name not in transaction.ledger.runs:
            check_run_name(transaction.ledger, name)
            transaction.record(RunStarted(name, None, provenance))
        return transaction.ledger.runs[name]

    return get_run


def is_earlier(ledger: Ledger, weights: Weights) -> bool:
    """Whether resuming their own run from these weights would be a rollback."""
    if weights.tip != weights.run.tip:
        return True
    newest = newest_checkpoint(ledger, weights.run)
    return weights.checkpoint is not None and weights.checkpoint != newest


def _new_source(ledger: Ledger, run: Run | None, weights: Weights, is_exact: bool) -> Resume | None:
    """None if the run resumed from there already, as a job script says on every restart."""
    checkpoint = weights.checkpoint
    source = Resume(weights.run.name, checkpoint.seq if checkpoint else None)
    parent = run.parent if run else None
    if (
        parent
        and parent.run == source.run
        and (parent.checkpoint == source.checkpoint or not is_exact)
    ):
        return None
    refuse_abandoned(ledger, weights)
    if checkpoint is None and weights.tip != weights.run.tip:
        raise Refused(
            "a run's start holds no weights to resume from", "Name one of its checkpoints."
        )
    if run is not None:
        has_trained = bool(run.tip or run.checkpoints - ledger.abandoned)
        if has_trained and (run.parent is not None or not run.imported):
            raise Refused(
                f"{run.name} has trained already, from other weights than {weights}",
                "Resume under a new run name.",
            )
        if any(link.run is run for link in ancestry(ledger, weights)):
            raise Refused(f"{weights} descends from {run.name}", "Resume under a new run name.")
    return source
