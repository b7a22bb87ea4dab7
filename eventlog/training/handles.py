"""What a training script holds: its run, and the shard or plan that it is working on."""

import os
import sys
from types import TracebackType
from typing import Any, Self

from eventlog.log.core import LogCore
from eventlog.state.ledger import Ledger
from eventlog.training import checkpoints, claiming, failing, finishing, planning, starting
from eventlog.training.claiming import Claimant, Claimed, ShardFile
from eventlog.training.durations import Duration, parse_duration
from eventlog.training.holders import holder_here
from eventlog.training.locations import locate_shard
from eventlog.training.planning import NamedShards

Path = str | os.PathLike[str]


class Run:
    """Made by `Log.run`."""

    def __init__(
        self,
        log: LogCore,
        name: str,
        resume: str | None = None,
        config: Path | None = None,
        seed: int | None = None,
    ) -> None:
        self._log = log
        config = None if config is None else os.fspath(config)
        started = starting.start(log, name, resume, command=sys.orig_argv, config=config, seed=seed)
        self.name = started.run

    def claim(
        self,
        dataset: str,
        *,
        worker: str | None = None,
        lease: Duration | None = None,
        passes: int | None = None,
    ) -> "Shard":
        """Take one shard. Use it in a `with` block, and call its `done` once it has trained."""
        length = None if lease is None else parse_duration(lease)
        who = Claimant(holder_here(os.getpid()), None if worker is None else str(worker), length)
        return Shard(self._log, claiming.claim(self._log, self.name, dataset, who, passes))

    def plan(
        self,
        request: planning.Request | None = None,
        *,
        like: str | None = None,
        reuse: str | None = None,
    ) -> "Plan":
        """Reserve shards, by count or by name. After a restart this returns the run's open plan."""
        return Plan(self._log, planning.plan(self._log, self.name, request, like=like, reuse=reuse))

    def checkpoint(
        self,
        path: Path | None = None,
        *,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
        training: NamedShards | None = None,
    ) -> checkpoints.Recorded:
        """Record weights that are whole on disk. The run's open shards count as partly in them."""
        saved = checkpoints.examine(self._log, path, step, tokens, position)
        return checkpoints.checkpoint(self._log, self.name, saved, planning.by_dataset(training))


class _Held:
    def __init__(self, log: LogCore, claim: str, run: str) -> None:
        self.claim = claim
        self.run = run
        self._log = log
        self._is_ended = False

    def fail(self, reason: str, *, evidence: Path | None = None) -> failing.Failed:
        """Free what is left, but for shards that a checkpoint holds in part."""
        failure = failing.explain(reason, None if evidence is None else os.fspath(evidence))
        self._is_ended = True
        return failing.fail(self._log, self.claim, failure)

    def _done(
        self, shards: NamedShards | None, checkpoint: Path | None, *facts: Any
    ) -> finishing.Finished:
        saved = checkpoints.examine(self._log, checkpoint, *facts)
        self._is_ended = True
        return finishing.done(self._log, self.claim, planning.by_dataset(shards), saved)

    def __enter__(self) -> Self:
        return self


class Shard(_Held):
    """A claimed shard. Leaving its `with` block without `done` fails the claim."""

    def __init__(self, log: LogCore, claimed: Claimed) -> None:
        super().__init__(log, claimed.claim, claimed.run)
        self.dataset = claimed.dataset
        self.shard = claimed.shard
        self.path = claimed.path
        self.sha256 = claimed.sha256

    def done(
        self,
        checkpoint: Path | None = None,
        *,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
    ) -> finishing.Finished:
        """Consume the shard, and record the checkpoint that holds it."""
        return self._done(None, checkpoint, step, tokens, position)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._is_ended:
            self.fail(repr(error) if error else "the block ended without done()")


class Plan(_Held):
    """A run's plan. `shards` is what was left of it when it was fetched."""

    def __init__(self, log: LogCore, planned: planning.Planned) -> None:
        super().__init__(log, planned.claim or "", planned.run)
        self.shards = {name: list(shards) for name, shards in planned.shards.items()}

    def files(self) -> list[ShardFile]:
        """Where to read each shard."""

        def look(ledger: Ledger) -> list[ShardFile]:
            return [
                ShardFile(
                    name, shard, *locate_shard(self._log, ledger, ledger.datasets[name], shard)
                )
                for name, shards in self.shards.items()
                for shard in shards
            ]

        return self._log.read(look)

    def done(
        self,
        checkpoint: Path | None = None,
        *,
        shards: NamedShards | None = None,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
    ) -> finishing.Finished:
        """Consume `shards`, or all that is left."""
        return self._done(shards, checkpoint, step, tokens, position)

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None:
            failing.record_failure(self._log, self.run, failing.explain(repr(error)))
