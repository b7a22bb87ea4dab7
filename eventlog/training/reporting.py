"""A script's side of `evlog run`: it reads the wrapper's claim, and reports what it does.

Reports are files in a folder, so they also reach the wrapper from another node or a container
that shares the workspace, and they wait there while the store is away.
"""

import os
from datetime import timedelta
from typing import Any

from msgspec import Struct, structs

from eventlog.errors import BadInput, NotEnoughShards, Refused
from eventlog.host.disk import read_if_there
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.state.ledger import nfc
from eventlog.training.boards import FolderBoard, pack, unpack, value_of, wait_for
from eventlog.training.checkpoints import Recorded, Saved
from eventlog.training.claiming import Claimed, ShardFile
from eventlog.training.desks import Launch, PlanFiles
from eventlog.training.failing import Failure
from eventlog.training.finishing import Finished
from eventlog.training.planning import NamedShards, Request, as_shards
from eventlog.training.provenance import Versions, versions_here

JOB_VARIABLE = "EVLOG_JOB"
JOB_FILE = "job.json"
REPORTS = "reports"
_REPLY_SECONDS = 5


class Job(Struct, frozen=True):
    """What the wrapper holds for its command."""

    log: str
    run: str
    claim: str
    files: list[ShardFile]
    shard: Claimed | None
    """None for a plan."""
    launch_variables: list[str | None] | None
    """The wrapper's own, if it is itself one of a launcher's tasks."""


class Started(Struct, frozen=True, tag=True):
    launch: Launch
    versions: Versions


class Retried(Struct, frozen=True, tag=True):
    pass


class Checkpointed(Struct, frozen=True, tag=True):
    saved: Saved
    training: dict[str, list[int]] | None


class Done(Struct, frozen=True, tag=True):
    saved: Saved
    shards: dict[str, list[int]] | None


class Broke(Struct, frozen=True, tag=True):
    failure: Failure


class Report(Struct, frozen=True):
    reply_to: str
    news: Started | Retried | Checkpointed | Done | Broke


def wrapper_desk(log: LogCore, run: str) -> "WrapperDesk | None":
    """The desk of the `evlog run` that started this process, if one did so for this log."""
    if not (folder := os.environ.get(JOB_VARIABLE)):
        return None
    if (note := read_if_there(os.path.join(folder, JOB_FILE))) is None:
        raise BadInput(
            f"this process was started by `evlog run`, but cannot see its folder {folder}",
            "Share that folder with this node or container.",
        )
    job: Job = unpack(note, Job)
    if log.workspace is not None and log.workspace.settings.log != job.log:
        return None
    if nfc(run) != job.run:
        raise BadInput(
            f"the script names the run {run}, but `evlog run` was given {job.run}",
            'Use one name. The script has the wrapper\'s in os.environ["EVLOG_RUN"].',
        )
    return WrapperDesk(FolderBoard(folder), job)


class WrapperDesk:
    """Needs neither the key nor the store."""

    def __init__(self, board: FolderBoard, job: Job) -> None:
        self._board, self.job = board, job
        self._is_done = False

    def start(self, launch: Launch) -> None:
        config = launch.config and os.path.abspath(launch.config)
        self._report(Started(structs.replace(launch, config=config), versions_here()))

    def retry(self) -> None:
        self._report(Retried())

    def claim(
        self, dataset: str, worker: str | None, lease: timedelta | None, passes: int | None
    ) -> Claimed:
        shard = self.job.shard
        if shard is None or shard.dataset != nfc(dataset):
            raise Refused(
                f"`evlog run` holds {f'a shard of {shard.dataset}' if shard else 'a plan'} "
                f"for this command, not a shard of {dataset}",
                "Name the same dataset in both." if shard else "Call run.plan() to get it.",
            )
        if self._is_done:
            raise NotEnoughShards(
                "`evlog run` holds one shard for each start of the command",
                "With --all it starts the command again for the next.",
            )
        self.retry()
        return shard

    def plan(self, request: Request | None, like: str | None, reuse: str | None) -> PlanFiles:
        if self.job.shard is not None:
            raise Refused(
                "`evlog run` holds one shard for this command, not a plan",
                "Use `evlog run --plan`, or call run.claim().",
            )
        self.retry()
        return PlanFiles(self.job.claim, self.job.files)

    def checkpoint(self, saved: Saved, training: NamedShards | None) -> Recorded | None:
        recorded: Recorded | None = self._report(Checkpointed(saved, _listed(training)), Recorded)
        return recorded

    def done(self, claim: str, shards: NamedShards | None, saved: Saved) -> Finished | None:
        finished: Finished | None = self._report(Done(saved, _listed(shards)), Finished)
        self._is_done = True
        return finished

    def fail(self, claim: str, failure: Failure) -> None:
        self.record_failure(failure)

    def record_failure(self, failure: Failure) -> None:
        self._report(Broke(failure))

    def _report(self, news: Any, kind: Any = None) -> Any:
        """The wrapper's reply or, if that is slow in coming, None. It still gets the report."""
        report = Report(f"reply-{os.urandom(8).hex()}", news)
        try:
            self._board.post(REPORTS, pack(report))
        except OSError as error:
            if isinstance(news, Done) and news.shards is not None:
                raise  # the wrapper would take silence to mean the whole plan
            notice(f"a report did not reach `evlog run`; training goes on: {error.strerror}")
            return None
        if isinstance(news, Retried | Broke):
            return None
        replies = wait_for(lambda: self._board.read(report.reply_to), _REPLY_SECONDS)
        return value_of(replies[0], kind) if replies else None


def _listed(shards: NamedShards | None) -> dict[str, list[int]] | None:
    if shards is None:
        return None
    return {nfc(name): list(as_shards(each)) for name, each in shards.items()}
