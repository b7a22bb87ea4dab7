"""The calls that register shards and train on them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from eventlog.log.core import LogCore
from eventlog.log.opening import optional_path

if TYPE_CHECKING:
    from collections.abc import Sequence

    from eventlog.log.opening import Target
    from eventlog.training.adding import Added
    from eventlog.training.checkpoints import Recorded
    from eventlog.training.claiming import Claimed
    from eventlog.training.datacheck import DataCheck
    from eventlog.training.durations import Duration
    from eventlog.training.failing import Failed, Reset
    from eventlog.training.finishing import Finished
    from eventlog.training.handles import Run
    from eventlog.training.planning import NamedShards, Planned, Request
    from eventlog.training.rollback import RolledBack
    from eventlog.training.starting import Started
    from eventlog.wrapper import Wrapped


class Training(LogCore):
    def reset(self, dataset: str, to: int, reason: str, *, evidence: Target | None = None) -> Reset:
        """Free passed shards that never trained. `evidence` is a training log, to be diagnosed."""
        from eventlog.training import failing

        return failing.reset(self, dataset, to, failing.explain(reason, optional_path(evidence)))

    def add(
        self,
        dataset: str,
        *files: Target,
        manifest: Target | None = None,
        shard: int | None = None,
        split: str | None = None,
        stage: str | None = None,
        uri: str | None = None,
        ready: bool = True,
    ) -> Added:
        """Hash files, or take their digests from a manifest, and record them as shards."""
        from eventlog.training import adding

        placement = adding.Placement(shard, split, stage, uri, ready)
        return adding.add(
            self, dataset, [os.fspath(f) for f in files], optional_path(manifest), placement
        )

    def verify_data(self) -> DataCheck:
        """Look for recorded files that are missing or changed on this machine."""
        from eventlog.training import datacheck

        return datacheck.check_data(self)

    def run(
        self,
        name: str,
        *,
        resume: str | None = None,
        config: Target | None = None,
        seed: int | None = None,
        alone: bool = False,
    ) -> Run:
        """Start a run, or go on with it, from inside the training script.

        With `alone`, this process claims for itself even if it is one of a launcher's ranks.
        """
        from eventlog.training import handles

        run = handles.Run(self, name, alone)
        run.start(resume, config, seed)
        return run

    def wrap(self, command: Sequence[Target], **options: Any) -> Wrapped:
        """Train by running a command, as `evlog run` does. `wrapper.Order` lists the options."""
        from eventlog import wrapper

        words = [command] if isinstance(command, str) else [os.fspath(word) for word in command]
        return wrapper.wrap(self, wrapper.Order(words, **options))

    def start(
        self,
        run: str,
        *,
        resume: str | None = None,
        config: Target | None = None,
        seed: int | None = None,
    ) -> Started:
        """Record a run's start on behalf of another process."""
        from eventlog.training import starting

        return starting.start(self, run, resume, config=optional_path(config), seed=seed)

    def plan(
        self,
        run: str,
        request: Request | None = None,
        *,
        like: str | None = None,
        reuse: str | None = None,
        preview: bool = False,
    ) -> Planned:
        """Reserve shards for a run, by count or by name: all of them or none."""
        from eventlog.training import planning

        return planning.plan(self, run, request, like=like, reuse=reuse, preview=preview)

    def claim(
        self,
        run: str,
        dataset: str,
        *,
        worker: str | None = None,
        lease: Duration | None = None,
        passes: int | None = None,
    ) -> Claimed:
        """Take a shard on behalf of another process: the claim outlives this one."""
        from eventlog.training import claiming, durations, holders

        length = None if lease is None else durations.parse_duration(lease)
        who = claiming.Claimant(holders.holder_here(None), worker, length)
        return claiming.claim(self, run, dataset, who, passes)

    def checkpoint(
        self,
        run: str,
        path: Target | None = None,
        *,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
        training: NamedShards | None = None,
    ) -> Recorded:
        """Record a run's weights. `training` narrows which open shards they hold in part."""
        from eventlog.training import checkpoints, planning

        saved = checkpoints.examine(self, path, step, tokens, position)
        return checkpoints.checkpoint(self, run, saved, planning.by_dataset(training))

    def done(
        self,
        claim: str,
        checkpoint: Target | None = None,
        *,
        shards: NamedShards | None = None,
        step: int | None = None,
        tokens: int | None = None,
        position: Any = None,
    ) -> Finished:
        """Consume a claim's shards, or some of a plan's. It is safe to repeat."""
        from eventlog.training import checkpoints, finishing, planning

        saved = checkpoints.examine(self, checkpoint, step, tokens, position)
        return finishing.done(self, claim, planning.by_dataset(shards), saved)

    def fail(self, claim: str, reason: str, *, evidence: Target | None = None) -> Failed:
        """End a claim or plan, and free its shards but for those that a checkpoint holds."""
        from eventlog.training import failing

        return failing.fail(self, claim, failing.explain(reason, optional_path(evidence)))

    def rollback(self, checkpoint: str, reason: str) -> RolledBack:
        """Abandon what a run did after a checkpoint, and give those shards back."""
        from eventlog.training import rollback

        return rollback.rollback(self, checkpoint, reason)
