"""A run, as its training script sees it. Every rank makes the same calls, and rank 0 writes."""

import os
from collections.abc import Iterator
from typing import Any

from eventlog.errors import NoneFreeYet, NotEnoughShards, Refused
from eventlog.host.feedback import notice
from eventlog.log.core import LogCore
from eventlog.state.ledger import nfc
from eventlog.training import ranks
from eventlog.training.checkpoints import Recorded, examine
from eventlog.training.claiming import Claimed
from eventlog.training.desks import Desk, Launch, LogDesk, PlanFiles, scratch_folder
from eventlog.training.durations import Duration, parse_duration
from eventlog.training.held import Path, Plan, Shard, open_handles
from eventlog.training.meetings import Meeting
from eventlog.training.planning import NamedShards, Request
from eventlog.training.reporting import wrapper_desk

__all__ = ["Plan", "Run", "Shard"]


class Run:
    """Made by `Log.run`."""

    def __init__(self, log: LogCore, name: str, alone: bool = False) -> None:
        self.log, self.name = log, nfc(name)
        wrapper = wrapper_desk(log, name)
        self.desk: Desk = wrapper or LogDesk(log, self.name)
        self._job = wrapper.job if wrapper else None
        # Tasks that each have a wrapper of their own each have a shard of their own.
        is_task = self._job is not None and self._job.launch_variables == ranks.launch_variables()
        self._is_alone = alone or is_task
        self.seed: int | None = None

    def start(
        self, resume: str | None = None, config: Path | None = None, seed: int | None = None
    ) -> None:
        """Record this launch, unless it is just like the last."""
        self.seed = seed
        size = 1 if self._is_alone else ranks.place().size
        config = None if config is None else os.fspath(config)
        launch = Launch(resume, config, seed, size if size > 1 else None)
        self.meet("start").share(lambda: self.desk.start(launch), None)

    def claim(
        self,
        dataset: str,
        *,
        worker: str | int | None = None,
        lease: Duration | None = None,
        passes: int | None = None,
    ) -> Shard:
        """Take one shard. Use it in a `with` block, and call its `done` once it has trained."""
        length = None if lease is None else parse_duration(lease)
        name = None if worker is None else str(worker)
        for held in open_handles():
            if isinstance(held, Shard) and held.dataset == nfc(dataset) and not held.is_in_block:
                held.settle()
        meeting = self.meet("claim", nfc(dataset))
        claimed = meeting.share(lambda: self.desk.claim(dataset, name, length, passes), Claimed)
        self._refuse_other_wrapper(claimed.claim)
        return Shard(self.log, self.desk, meeting, claimed, None if self._job else length)

    def claims(
        self,
        dataset: str,
        *,
        worker: str | int | None = None,
        lease: Duration | None = None,
        passes: int | None = None,
    ) -> Iterator[Shard]:
        """Take shard after shard, until no more can be had. Each must be `done` before the next."""
        while True:
            try:
                shard = self.claim(dataset, worker=worker, lease=lease, passes=passes)
            except NotEnoughShards:
                return
            except NoneFreeYet as error:
                notice(error.message)
                return
            with shard:
                yield shard
            if not shard.is_accepted():
                raise Refused(
                    f"{dataset}/{shard} was not finished, so it would be offered for ever",
                    "Call shard.done() once it has trained.",
                )

    def plan(
        self, request: Request | None = None, *, like: str | None = None, reuse: str | None = None
    ) -> Plan:
        """Reserve shards, by count or by name. After a restart this returns the run's open plan."""
        meeting = self.meet("plan")
        planned = meeting.share(lambda: self.desk.plan(request, like, reuse), PlanFiles)
        self._refuse_other_wrapper(planned.claim)
        return Plan(self.log, self.desk, meeting, self.name, planned)

    def checkpoint(
        self,
        path: Path | None = None,
        *,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
        training: NamedShards | None = None,
    ) -> Recorded | None:
        """Record weights that are whole on disk. The run's open shards count as partly in them.

        On ranks other than 0 this does nothing, and returns None.
        """
        if not self._is_alone and ranks.place().rank:
            return None
        return self.desk.checkpoint(examine(self.log, path, step, tokens, position), training)

    def meet(self, *subject: str) -> Meeting:
        """The next meeting of this run's ranks on a subject."""
        team = ranks.ALONE if self._is_alone else ranks.find_team(scratch_folder(self.log))
        return Meeting(team, self.name, *subject)

    def __repr__(self) -> str:
        return f"Run({self.name!r})"

    def _refuse_other_wrapper(self, claim: str) -> None:
        if self._job is not None and self._job.claim != claim:
            raise Refused(
                "the ranks of this job were started by more than one `evlog run`",
                "Put one `evlog run` outside the launcher: evlog run ... -- srun torchrun ...",
            )
