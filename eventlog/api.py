"""The public handle. Each method hands over to a feature, which is imported on first use."""

from __future__ import annotations

import os
from typing import IO, TYPE_CHECKING, Any

from eventlog.host import keystore
from eventlog.log import appending, opening
from eventlog.log.core import LogCore, Receipt
from eventlog.stores import is_url, open_store

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from datetime import datetime

    from eventlog.audit.auditing import Audit
    from eventlog.audit.findings import Finding
    from eventlog.audit.tables import Rows
    from eventlog.audit.why import Story
    from eventlog.cache.index import Entry
    from eventlog.chain.keyring import Member
    from eventlog.chain.keys import PublicKey, SecretKey
    from eventlog.diagnosis import Diagnosis
    from eventlog.events import Custom, Event
    from eventlog.host.keystore import KeySource
    from eventlog.importers.adoption import ImportResult
    from eventlog.log.copying import Copied
    from eventlog.log.diff import Diff
    from eventlog.log.history import Ref
    from eventlog.log.opening import Target
    from eventlog.log.status import Status
    from eventlog.log.verifying import Verification
    from eventlog.reports.checking import Checked
    from eventlog.reports.publishing import Report
    from eventlog.reports.shardlist import ShardList
    from eventlog.state.view import State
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


def init(target: Target = ".", url: str | None = None, *, key: KeySource | None = None) -> Log:
    """Make a folder a workspace, with a log inside it or at `url`.

    Given only a URL, start a log there with no workspace. A log that is there already is joined.
    """
    if is_url(os.fspath(target)):
        opening.start_log(open_store(os.fspath(target)), key)
        return open(target, key=key)
    return open(opening.init_workspace(os.fspath(target), url, key).root, key=key)


def open(target: Target | None = None, *, key: KeySource | None = None) -> Log:
    """Open the log at a path or URL; by default `EVLOG_LOG`, or the current folder's."""
    return Log(*opening.locate(target), key)


def clone(
    source: Target, folder: Target, *, url: str | None = None, key: KeySource | None = None
) -> Log:
    """Verify a log, and make `folder` a workspace with its own copy: inside it, or at `url`."""
    from eventlog.log import copying

    with open(source) as original:
        return open(copying.clone(original, os.fspath(folder), url).root, key=key)


def restore(
    source: Target, folder: Target = ".", *, url: str | None = None, accept: bool = False
) -> Copied:
    """Give a workspace a good copy of its log, and keep the damaged store beside it."""
    from eventlog.log import copying

    workspace = opening.require_workspace(os.fspath(folder))
    with open(source) as good:
        return copying.restore(workspace, good, url, accept)


def new_key(name: str) -> SecretKey:
    """Make a key, and save it among the user's own."""
    return keystore.new_key(name)


def public_key() -> PublicKey:
    """The public half of `EVLOG_KEY`, or of the user's default key."""
    return keystore.default_key().public


def diagnose(logfile: Target) -> Diagnosis:
    """Why a training job stopped and how far it got, from its output."""
    from eventlog.training import failing

    return failing.diagnose_file(logfile)


def verify_proof(proof: str, *, trust: str | None = None, log: Log | None = None) -> Checked:
    """Check the text that `Log.prove` gave, or raise CheckFailed. `trust` is its signer's key."""
    from eventlog.reports import checking

    return checking.check_proof(proof, trust, log)


def verify_report(
    file: Target, *, trust: str | None = None, model: Target | None = None, log: Log | None = None
) -> Checked:
    """Check a signed report, or a page with one beside it. With `log`, also recompute it."""
    from eventlog.reports import checking

    return checking.check_report(os.fspath(file), trust, _text(model), log)


class Log(LogCore):
    """An open log. It is safe in threads and after `fork()`."""

    def append(
        self,
        *events: Event | Custom | Mapping[str, Any],
        idempotency_key: str | None = None,
        expect_size: int | None = None,
    ) -> Receipt:
        """Write events as one commit: all of them, durably, or none."""
        return appending.append(self, events, idempotency_key, expect_size)

    def state(self) -> State:
        """The newest state, from the cache."""
        from eventlog.state.view import view

        return self.read(view)

    def replay(self, at: Ref | None = None) -> State:
        """The state just after an event, by an authenticated fold from event 0, with no cache."""
        from eventlog.log import history
        from eventlog.state.view import view

        return view(history.replay(self, at))

    def write_files(
        self, out: Target | None = None, *, at: Ref | None = None, force: bool = False
    ) -> dict[str, str]:
        """Replay into the state files. `force` discards hand edits."""
        from eventlog.log import statefiles

        return statefiles.write_files(self, _text(out), at, force)

    def check_files(self, out: Target | None = None, *, at: Ref | None = None) -> dict[str, str]:
        """Whether each state file is `current`, `stale`, `missing` or `edited`."""
        from eventlog.log import statefiles

        return statefiles.check_files(self, _text(out), at)

    def status(self) -> Status:
        """The state, with the newest seal and the condition of the state files."""
        from eventlog.log import status

        return status.status(self)

    def diff(self, old: Ref, new: Ref = "HEAD") -> Diff:
        """How the state changed between two events."""
        from eventlog.log import diff

        return diff.diff(self, old, new)

    def head(self) -> str:
        """The newest seal's note."""
        return self.newest_head().note

    def show(self, ref: Ref = "HEAD") -> Entry:
        """One event."""
        from eventlog.log import history

        return self.query(lambda index: index.entry(history.resolve(index, ref)))

    def events(
        self,
        *,
        type: str | Sequence[str] = (),
        dataset: str | None = None,
        run: str | None = None,
        since: str | datetime | None = None,
        until: str | datetime | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        follow: bool = False,
    ) -> Iterator[Entry]:
        """The events that match. `limit` keeps the newest; `follow` waits for more, for ever."""
        from eventlog.log import history

        wanted = history.Filter(
            [type] if isinstance(type, str) else type,
            dataset,
            run,
            None if since is None else history.parse_time(since),
            None if until is None else history.parse_time(until, end_of_day=True),
        )
        return history.list_events(
            self, wanted, newest_first=newest_first, limit=limit, follow=follow
        )

    def verify(
        self, *, trust: str | None = None, head: str | None = None, accept: bool = False
    ) -> Verification:
        """Check every event and seal, or raise CheckFailed. `head` is an earlier seal's note."""
        from eventlog.log import verifying

        return verifying.verify(self, trust, head, accept)

    def export(self, out: IO[bytes], *, salvage: bool = False) -> int:
        """Write the verified export or, with `salvage`, the valid start of a damaged log."""
        from eventlog.log import copying

        return (copying.salvage if salvage else copying.export)(self, out)

    def push(self, target: Target, *, switch: bool = False) -> Copied:
        """Bring a mirror up to date. With `switch`, the workspace then writes there instead."""
        from eventlog.log import copying

        return copying.push(self, os.fspath(target), switch)

    def public_key(self) -> PublicKey:
        """The key that you would sign with, under its name in this log."""
        from eventlog.log import membership

        return membership.own_key(self)

    def keys(self) -> list[Member]:
        """Every key that was ever added, with its role and whether it is revoked."""
        from eventlog.log import membership

        return membership.members(self)

    def add_key(
        self, key: PublicKey | str, *, admin: bool = False, name: str | None = None
    ) -> Member:
        """Let a public key sign. `name` is for an OpenSSH key, which has none."""
        from eventlog.log import membership

        return membership.add_key(self, key, admin, name)

    def revoke_key(self, key: PublicKey | str, reason: str) -> Member:
        """Stop a key from signing. Its earlier events stay valid."""
        from eventlog.log import membership

        return membership.revoke_key(self, key, reason)

    def rotate_key(self) -> Member:
        """Replace your own key with a new one, in one commit."""
        from eventlog.log import membership

        return membership.rotate_key(self)

    def import_(
        self,
        source: Target,
        *,
        datasets: Sequence[str] = (),
        oldest_first: bool = False,
        rules: Target | None = None,
        prune: bool = False,
        reason: str | None = None,
        preview: bool = False,
    ) -> ImportResult:
        """Adopt a registry, a cursor or ready file, a history or a git repository."""
        from eventlog.importers import adoption, importing

        names = [datasets] if isinstance(datasets, str) else datasets
        options = adoption.Options(names, oldest_first, _text(rules), prune, reason)
        return importing.import_source(self, os.fspath(source), options, preview)

    def reset(self, dataset: str, to: int, reason: str, *, evidence: Target | None = None) -> Reset:
        """Free passed shards that never trained. `evidence` is a training log, to be diagnosed."""
        from eventlog.training import failing

        return failing.reset(self, dataset, to, failing.explain(reason, _text(evidence)))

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
        return adding.add(self, dataset, [os.fspath(f) for f in files], _text(manifest), placement)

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

        return starting.start(self, run, resume, config=_text(config), seed=seed)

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

        return failing.fail(self, claim, failing.explain(reason, _text(evidence)))

    def rollback(self, checkpoint: str, reason: str) -> RolledBack:
        """Abandon what a run did after a checkpoint, and give those shards back."""
        from eventlog.training import rollback

        return rollback.rollback(self, checkpoint, reason)

    def why(self, dataset: str, shard: int | None = None, *, limit: int | None = None) -> Story:
        """A dataset's or a shard's story. `limit` keeps the newest events of its timeline."""
        from eventlog.audit import why

        return why.why(self, dataset, shard, limit)

    def audit(self, *, data: bool = False) -> Audit:
        """What needs attention. `data` hashes every shard file, however large."""
        from eventlog.audit import auditing

        return auditing.audit(self, data)

    def acknowledge(self, finding: str, reason: str, *, data: bool = False) -> Finding:
        """Accept a finding, by its id, with a signed event."""
        from eventlog.audit import auditing

        return auditing.acknowledge(self, finding, reason, data)

    def report(self, checkpoint: str | None = None, *, against: str | None = None) -> Report:
        """What is in a checkpoint's weights or, with none, what the whole log says."""
        from eventlog.reports import publishing

        return publishing.report(self, checkpoint, against)

    def shards(self, checkpoint: str, *, own: bool = False) -> ShardList:
        """The files that weights were trained on, in order. `own` leaves out resumed runs."""
        from eventlog.reports import shardlist

        return shardlist.list_shards(self, checkpoint, own)

    def prove(self, ref: Ref) -> str:
        """A proof that an event is in this log and who signed it, for someone with no log."""
        from eventlog.reports import proving

        return str(proving.prove(self, ref))

    def sql(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> Rows:
        """Run a read-only query over tables built from the log."""
        from eventlog.audit import tables

        return tables.run_query(self, query, parameters)

    def save_tables(self, path: Target) -> dict[str, int]:
        """Write those tables as a SQLite database. Returns how many rows each has."""
        from eventlog.audit import tables

        return tables.save_tables(self, os.fspath(path))


def _text(path: Target | None) -> str | None:
    return None if path is None else os.fspath(path)
