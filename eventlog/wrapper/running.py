"""Claims shard after shard for a command, or the run's whole plan."""

import os
import shutil

from eventlog.errors import BadInput, NoneFreeYet, NotEnoughShards
from eventlog.log.core import LogCore
from eventlog.state.checks import require_dataset, require_run
from eventlog.state.ledger import Ledger, nfc
from eventlog.training import claiming, ranks, starting
from eventlog.training.checkpoints import Saved
from eventlog.training.claiming import Claimant, ShardFile
from eventlog.training.durations import parse_duration
from eventlog.training.holders import holder_here
from eventlog.training.leases import Renewal
from eventlog.training.reporting import Job
from eventlog.wrapper.attempt import Trial, no_location
from eventlog.wrapper.commands import fill, placeholders_in, world_size_of
from eventlog.wrapper.order import Order, check
from eventlog.wrapper.outset import fresh_weights, refuse_other_weights, refuse_stale_weights
from eventlog.wrapper.results import Attempt, Wrapped
from eventlog.wrapper.supervisor import Supervisor
from eventlog.wrapper.weights import look_at


def wrap(log: LogCore, order: Order) -> Wrapped:
    """A command's failure is in the result. What keeps it from starting is raised."""
    log.read(lambda ledger: _check_names(ledger, order))
    check(order)
    lease = None if order.lease is None else parse_duration(order.lease)
    stall = None if order.stall is None else parse_duration(order.stall).total_seconds()
    who = Claimant(holder_here(os.getpid()), order.worker, lease)
    run, before = _check_weights_and_start(log, order)
    attempts: list[Attempt] = []
    with Supervisor(who.holder, stall, order.keep_stdout_clear) as supervisor:
        while True:
            before = before or _weights_before_claim(log, order)
            if stop := supervisor.stopped_by:
                return Wrapped(run, 128 + stop, attempts, f"stopped by {stop.name}")
            try:
                job = _claim(log, order, who)
            except (NotEnoughShards, NoneFreeYet) as error:
                if not attempts:
                    raise
                return Wrapped(run, 0, attempts, error.message)
            renewal, supervisor.warned_by = Renewal(log, job.claim, lease), None
            try:
                attempt = Trial(log, order, supervisor, job).carry_out(before)
            finally:
                renewal.stop()
            attempts.append(attempt)
            if order.on_attempt:
                order.on_attempt(attempt)
            if attempt.status or not order.all:
                return Wrapped(run, attempt.status, attempts)
            before = None


def _check_names(ledger: Ledger, order: Order) -> None:
    if order.plan:
        if order.command and order.command[0] in ledger.datasets:
            raise BadInput("give a DATASET or --plan, not both", "A plan names its own datasets.")
        require_run(ledger, order.run)
    elif order.dataset is not None:
        if nfc(order.dataset) not in ledger.datasets and shutil.which(order.dataset):
            raise BadInput(
                f"{order.dataset} is a program, and not a dataset",
                "Give a DATASET or --plan before the `--`.",
            )
        dataset = require_dataset(ledger, order.dataset)
        if "path" in order.placeholders() and not (dataset.uri or dataset.stored):
            raise no_location(dataset.name)


def _check_weights_and_start(log: LogCore, order: Order) -> tuple[str, Saved | None]:
    if not order.resume or (path := _path_before_claim(order)) is None:
        before = _weights_before_claim(log, order)
        return _start(log, order), before
    # Resuming can be a rollback, after which older weights are the right ones.
    found = look_at(log, path)
    refuse_other_weights(log, path, found, order.run, order.resume)
    run = _start(log, order)
    refuse_stale_weights(log, path, found, order.run)
    return run, found


def _start(log: LogCore, order: Order) -> str:
    return starting.start(
        log,
        order.run,
        order.resume,
        command=order.command,
        config=None if order.config is None else os.fspath(order.config),
        seed=order.seed,
        world_size=world_size_of(order.command),
    ).run


def _weights_before_claim(log: LogCore, order: Order) -> Saved | None:
    path = _path_before_claim(order)
    return None if path is None else fresh_weights(log, path, order.run)


def _path_before_claim(order: Order) -> str | None:
    """None if there is no checkpoint, or its path is not known until the shard is."""
    path = order.weights_path()
    if path is None or placeholders_in([path]) - {"run", "dataset"}:
        return None
    return fill(path, {"run": nfc(order.run), "dataset": nfc(order.dataset or "")})


def _claim(log: LogCore, order: Order, who: Claimant) -> Job:
    if order.dataset is None:
        plan, shard = claiming.claim_plan(log, order.run, who), None
        run, claim, files = plan.run, plan.claim, plan.files
    else:
        shard = claiming.claim(log, order.run, order.dataset, who, order.passes)
        run, claim = shard.run, shard.claim
        files = [ShardFile(shard.dataset, shard.shard, shard.path, shard.sha256)]
    variables = ranks.launch_variables() if ranks.place().size > 1 else None
    return Job(log.head_read.identity, run, claim, files, shard, variables)
