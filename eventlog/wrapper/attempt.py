"""One claim from start to end: run the command, weigh what it left, and record that."""

import os
import shlex
from typing import Any

from msgspec import structs

from eventlog.diagnosis.patterns import patterns
from eventlog.errors import BadInput, EvlogError, StoreError
from eventlog.log.core import LogCore
from eventlog.state.ledger import ByDataset
from eventlog.state.view import Shards, frozen
from eventlog.training import failing, finishing
from eventlog.training.checkpoints import Saved
from eventlog.training.desks import scratch_folder, shards_in
from eventlog.training.exceptions import as_reason, only_warning
from eventlog.training.failing import Failure
from eventlog.training.locations import recorded_path
from eventlog.training.reporting import JOB_VARIABLE, Job
from eventlog.wrapper import outset, weights
from eventlog.wrapper.commands import environment_for, fill
from eventlog.wrapper.inbox import Inbox
from eventlog.wrapper.order import Order
from eventlog.wrapper.output import Transcript
from eventlog.wrapper.results import Attempt, Outcome
from eventlog.wrapper.supervisor import Exit, Supervisor
from eventlog.wrapper.verdict import Fault, cause_in, fault_of, stopped_by


class Trial:
    def __init__(self, log: LogCore, order: Order, supervisor: Supervisor, job: Job) -> None:
        self._log, self._order, self._supervisor, self._job = log, order, supervisor, job
        self._values = {"run": job.run, "claim": job.claim}
        if shard := job.shard:
            self._values |= {"dataset": shard.dataset, "shard": str(shard.shard)}
            self._values |= {"path": shard.path} if shard.path else {}
        self._path: str | None = None
        self._saved = Saved()
        self._exit: Exit | None = None
        self._may_have_trained = False

    def carry_out(self, before: Saved | None) -> Attempt:
        """`before` is the checkpoint as it stands, unless its path depends on the shard."""
        name = os.path.join(scratch_folder(self._log), "output", f"{self._job.claim}.log")
        self._transcript = Transcript(name)
        try:
            before = self._prepare(before)
            with Inbox(self._log, self._job, before, self._order.upload is None) as inbox:
                self._values["plan"] = inbox.plan_file
                fault = self._train(inbox, before) or self._upload(inbox)
        except (EvlogError, OSError) as error:
            if self._exit is None:
                self._give_back(error)
                raise
            self._may_have_trained = True
            fault = Fault(as_reason(str(error)), "unknown", self._exit.status or 1)
        finally:
            self._transcript.close()
        return self._fail(fault) if fault else self._consume(inbox.parts)

    def _prepare(self, before: Saved | None) -> Saved:
        if (shard := self._job.shard) and not shard.path and "path" in self._order.placeholders():
            raise no_location(f"{shard.dataset}/{shard.shard}")
        outset.refuse_changed_shards(self._log, self._job)
        if (template := self._order.weights_path()) is None:
            return Saved()
        path = self._path = self._values["checkpoint"] = fill(template, self._values)
        before = before or outset.fresh_weights(self._log, path, self._job.run)
        return outset.with_surprise(self._log, self._job, path, before)

    def _give_back(self, error: Exception) -> None:
        with only_warning(f"claim {self._job.claim} is still open"):
            reason = as_reason(error.message if isinstance(error, EvlogError) else str(error))
            failing.fail(self._log, self._job.claim, Failure(f"not started: {reason}"))

    def _run(self, command: list[str], inbox: Inbox) -> Exit:
        environment = environment_for(self._values) | {JOB_VARIABLE: inbox.folder}
        if self._log.workspace or "EVLOG_LOG" not in environment:
            environment["EVLOG_LOG"] = finishing.log_location(self._log)
        words = [fill(word, self._values) for word in command]
        return self._supervisor.run(words, environment, self._transcript)

    def _train(self, inbox: Inbox, before: Saved) -> Fault | None:
        if stop := self._supervisor.stopped_by:
            return stopped_by("the wrapper", stop)
        end = self._exit = self._run(self._order.command, inbox)
        inbox.drain()
        found = self._transcript.diagnoser.result()
        fault = fault_of("the command", end, self._supervisor, found, inbox.failure)
        if self._path is None:
            self._saved, self._may_have_trained = inbox.saved, inbox.is_done
            return fault
        after = weights.look_at(self._log, self._path)
        self._may_have_trained = weights.is_disturbed(before, after)
        # A reported checkpoint says nothing of weights that were saved after it.
        is_outdated = not inbox.is_done and weights.has_new_weights(before, after, inbox.reported)
        told = Saved() if is_outdated and inbox.reported else inbox.saved
        step = found.step if told.step is None else told.step
        self._saved = structs.replace(
            after, step=step, tokens=told.tokens, position=told.position, found=before.found
        )
        if fault is None and (why := weights.why_not_new(self._path, before, after)):
            return Fault(as_reason(f"the command exited 0, but {why}"), cause_in(found), 1)
        since = end.stragglers_since
        if fault is None and since and weights.was_written_since(self._path, since):
            return Fault("the command exited 0 while its processes were still saving", "unknown", 1)
        return fault

    def _upload(self, inbox: Inbox) -> Fault | None:
        if (command := self._order.upload_command()) is None:
            return None
        self._may_have_trained = True
        if stop := self._supervisor.stopped_by:
            return stopped_by("the upload", stop)
        self._transcript.diagnose_afresh()
        end = self._exit = self._run(command, inbox)
        return fault_of("the upload", end, self._supervisor, self._transcript.diagnoser.result())

    def _consume(self, parts: ByDataset | None) -> Attempt:
        claim, is_trusted = self._job.claim, self._order.trust_exit_status
        finished = finishing.done(self._log, claim, parts, self._saved, exit_status_only=is_trusted)
        result = self._result("consumed", 0, checkpoint=finished.checkpoint)
        if parts is None:
            return result
        rest = failing.fail(self._log, claim, Failure("the command finished only part of the plan"))
        return structs.replace(result, shards=frozen(parts), kept=rest.kept)

    def _fail(self, fault: Fault) -> Attempt:
        log, job, path = self._log, self._job, self._transcript.path
        evidence = self._transcript.evidence(path and recorded_path(log, path))
        exit_status = self._exit.status if self._exit else None
        failure = Failure(fault.reason, fault.cause, evidence, exit_status)
        advice = patterns().causes[fault.cause].advice if fault.cause != "unknown" else None
        facts: dict[str, Any] = {"reason": fault.reason, "cause": fault.cause, "advice": advice}
        limit = None if self._supervisor.stopped_by else self._order.max_attempts
        # A plan is itself a claim that stays open, so its shards can always go back to it.
        if job.shard is None or not self._may_have_trained:
            try:
                failed = failing.fail(log, job.claim, failure, limit)
            except StoreError as error:
                facts["reason"] += f" (not recorded: {error.message})"
            else:
                facts |= {"freed": failed.freed, "kept": failed.kept}
                facts["quarantined"] = failed.quarantined
                plan = log.read(lambda ledger: ledger.runs[job.run].plan) if failed.kept else None
                if plan and job.shard is None and self._may_have_trained:
                    facts["done_command"] = finishing.done_command(log, plan, None, self._saved)
                return self._result("failed", fault.status, **facts)
        else:
            with only_warning("the failure was not recorded"):
                failing.record_failure(log, job.run, failure, job.claim)
        if self._may_have_trained:
            facts["done_command"] = finishing.done_command(log, job.claim, None, self._saved)
        why = f"{fault.cause}: {fault.reason}" if fault.cause != "unknown" else fault.reason
        words = ["evlog", "fail", job.claim, "--reason", why, "--log", finishing.log_location(log)]
        return self._result("unknown", fault.status, fail_command=shlex.join(words), **facts)

    def _result(self, outcome: Outcome, status: int, **facts: Any) -> Attempt:
        return Attempt(
            claim=self._job.claim,
            shards={name: Shards(each) for name, each in shards_in(self._job.files).items()},
            outcome=outcome,
            status=status,
            step=self._saved.step,
            output=self._transcript.path,
            **facts,
        )


def no_location(what: str) -> BadInput:
    return BadInput(
        f"the command uses {{path}}, and {what} has no known location",
        "Record the files with `evlog add`, declare the dataset's uri, or use {shard}.",
    )
