"""Where a training script's bookkeeping goes: to the log, or to the `evlog run` above it."""

import os
import sys
from datetime import timedelta
from typing import Protocol

from msgspec import Struct

from eventlog.host.home import data_folder
from eventlog.log.core import LogCore
from eventlog.state.ledger import Ledger
from eventlog.training import checkpoints, claiming, failing, finishing, planning, starting
from eventlog.training.checkpoints import Recorded, Saved
from eventlog.training.claiming import Claimant, Claimed, ShardFile
from eventlog.training.failing import Failed, Failure
from eventlog.training.finishing import Finished
from eventlog.training.holders import holder_here
from eventlog.training.locations import locate_shard
from eventlog.training.planning import NamedShards, Request


class Launch(Struct, frozen=True):
    """What a script knows of its own start."""

    resume: str | None = None
    config: str | None = None
    seed: int | None = None
    world_size: int | None = None


class PlanFiles(Struct, frozen=True):
    claim: str
    files: list[ShardFile]


class Desk(Protocol):
    """Only rank 0 calls these. A result is None where the wrapper has yet to decide."""

    def start(self, launch: Launch) -> None: ...

    def retry(self) -> None:
        """Training begins anew, so an earlier failure in this process no longer counts."""

    def claim(
        self, dataset: str, worker: str | None, lease: timedelta | None, passes: int | None
    ) -> Claimed: ...

    def plan(self, request: Request | None, like: str | None, reuse: str | None) -> PlanFiles: ...

    def checkpoint(self, saved: Saved, training: NamedShards | None) -> Recorded | None: ...

    def done(self, claim: str, shards: NamedShards | None, saved: Saved) -> Finished | None: ...

    def fail(self, claim: str, failure: Failure) -> Failed | None: ...

    def record_failure(self, failure: Failure) -> None: ...


class LogDesk:
    """Writes to the log, with this process's key."""

    def __init__(self, log: LogCore, run: str) -> None:
        self._log, self._run = log, run

    def start(self, launch: Launch) -> None:
        starting.start(
            self._log,
            self._run,
            launch.resume,
            command=sys.orig_argv,
            config=launch.config,
            seed=launch.seed,
            world_size=launch.world_size,
        )

    def retry(self) -> None:
        pass

    def claim(
        self, dataset: str, worker: str | None, lease: timedelta | None, passes: int | None
    ) -> Claimed:
        who = Claimant(holder_here(os.getpid()), worker, lease)
        return claiming.claim(self._log, self._run, dataset, who, passes)

    def plan(self, request: Request | None, like: str | None, reuse: str | None) -> PlanFiles:
        planned = planning.plan(self._log, self._run, request, like=like, reuse=reuse)

        def locate(ledger: Ledger) -> list[ShardFile]:
            return [
                ShardFile(name, each, *locate_shard(self._log, ledger, ledger.datasets[name], each))
                for name, shards in planned.shards.items()
                for each in shards
            ]

        assert planned.claim is not None
        return PlanFiles(planned.claim, self._log.read(locate))

    def checkpoint(self, saved: Saved, training: NamedShards | None) -> Recorded:
        return checkpoints.checkpoint(self._log, self._run, saved, planning.by_dataset(training))

    def done(self, claim: str, shards: NamedShards | None, saved: Saved) -> Finished:
        return finishing.done(self._log, claim, planning.by_dataset(shards), saved)

    def fail(self, claim: str, failure: Failure) -> Failed:
        return failing.fail(self._log, claim, failure)

    def record_failure(self, failure: Failure) -> None:
        failing.record_failure(self._log, self._run, failure)


def scratch_folder(log: LogCore) -> str:
    """For a job's own files: ignored by git, and as likely as any to be seen from every node."""
    is_usable = log.workspace is not None and os.access(log.workspace.folder, os.W_OK)
    return log.workspace.folder if log.workspace and is_usable else data_folder()


def shards_in(files: list[ShardFile]) -> dict[str, list[int]]:
    shards: dict[str, list[int]] = {}
    for file in files:
        shards.setdefault(file.dataset, []).append(file.shard)
    return shards
