"""The wrapper's side of a script's reports: it signs what the script has no key to sign."""

import os
import shutil
import tempfile
from contextlib import suppress
from threading import Event, Thread
from typing import Self

from msgspec import structs

from eventlog.errors import EvlogError, Refused, StoreError
from eventlog.host.disk import replace_file
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.shardset import ShardSet
from eventlog.state.ledger import ByDataset, add_shards
from eventlog.training import checkpoints, finishing, reporting, starting
from eventlog.training.boards import Answer, FolderBoard, pack, unpack
from eventlog.training.checkpoints import Saved
from eventlog.training.desks import scratch_folder, shards_in
from eventlog.training.exceptions import only_warning
from eventlog.training.failing import Failure
from eventlog.training.finishing import Finished
from eventlog.training.planning import by_dataset
from eventlog.training.reporting import Job, Report
from eventlog.wrapper.weights import has_new_weights

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 2


class Inbox:
    """A folder for one claim, with the job's description, its plan file and its reports."""

    def __init__(self, log: LogCore, job: Job, before: Saved, finishes_parts: bool) -> None:
        self.failure: Failure | None = None
        self.saved = Saved()
        """The newest weights that the script reported."""
        self.reported: set[str] = set()
        """The digest of every file in a reported checkpoint."""
        self.is_done = False
        self.parts: ByDataset | None = None
        """The shards that the script finished, if it did not finish all."""
        self._log, self._job = log, job
        self._proof, self._finishes_parts = before, finishes_parts
        self._is_all_done = self._gave_up = False
        self._closing = Event()
        self._thread = Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        jobs = os.path.join(scratch_folder(self._log), "jobs")
        os.makedirs(jobs, exist_ok=True)
        self.folder = tempfile.mkdtemp(prefix=f"{self._job.claim}-", dir=jobs)
        self.plan_file = os.path.join(self.folder, "plan.json")
        self._board = FolderBoard(self.folder)
        job = self._job
        plan = {"claim": job.claim, "run": job.run, "shards": shards_in(job.files)}
        replace_file(self.plan_file, pack({**plan, "files": job.files}), durable=False)
        replace_file(os.path.join(self.folder, reporting.JOB_FILE), pack(job), durable=False)
        self._thread.start()
        return self

    def drain(self) -> None:
        """Deal with the last reports."""
        self._closing.set()
        self._thread.join()

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _serve(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(_POLL_SECONDS)
            with only_warning("a report from the command was lost"):
                for note in self._board.take(reporting.REPORTS):
                    report = unpack(note, Report)
                    answer = self._answer(report)
                    with suppress(OSError):
                        self._board.post(report.reply_to, pack(answer))

    def _answer(self, report: Report) -> Answer[object]:
        """While the store is away, reports wait in order."""
        if self._gave_up and isinstance(report.news, reporting.Started | reporting.Checkpointed):
            return Answer()
        is_first_try = True
        while True:
            try:
                return Answer(self._handle(report))
            except StoreError as error:
                if is_first_try:
                    notice(f"a report is not recorded yet: {error.message}")
                is_first_try = False
                if self._gave_up:
                    return Answer.failed(error)
                self._gave_up = self._closing.wait(_RETRY_SECONDS)  # after one more try
            except EvlogError as error:
                notice(f"a report from the command was refused: {error.message}")
                return Answer.failed(error)

    def _handle(self, report: Report) -> object:
        match report.news:
            case reporting.Started() as started:
                self._start(started)
            case reporting.Retried():
                self.failure = None
            case reporting.Broke(failure):
                self.failure = self.failure or failure
            case reporting.Checkpointed(saved, training):
                self.saved = saved
                self.reported.update(saved.files.values())
                return checkpoints.checkpoint(self._log, self._job.run, saved, by_dataset(training))
            case reporting.Done(saved, shards):
                return self._done(saved, by_dataset(shards))
        return None

    def _start(self, news: reporting.Started) -> None:
        facts = structs.asdict(news.launch)
        started = starting.start(self._log, self._job.run, versions=news.versions, **facts)
        if started.rolled_back and self._job.claim in started.rolled_back.claims:
            raise Refused(
                f"resuming from {news.launch.resume} was a rollback, which ended this claim",
                "Give `evlog run` the --resume option in place of the script, and run it again.",
            )

    def _done(self, saved: Saved, shards: ByDataset | None) -> Finished | None:
        """Part of a plan is consumed at once, given new weights. The rest awaits the exit."""
        held = by_dataset(shards_in(self._job.files)) or {}
        finishing.refuse_strangers(self._job.claim, held, shards or {})
        self.is_done, self.saved = True, self.saved if saved == Saved() else saved
        if shards is None or self._is_all_done:
            self.parts, self._is_all_done = None, True
            return None
        self.parts = parts = self.parts or {}
        for name, each in shards.items():
            add_shards(parts, name, each)
        if all(each == parts.get(name, ShardSet()) for name, each in held.items()):
            self.parts, self._is_all_done = None, True
        elif self._finishes_parts and has_new_weights(self._proof, saved):
            finished = finishing.done(self._log, self._job.claim, parts, saved)
            self._proof = saved
            return finished
        return None
