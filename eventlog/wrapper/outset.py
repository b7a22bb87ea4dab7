"""What a command is about to start from: its weights, and its shards' files."""

import os
from collections.abc import Iterator

from msgspec import structs

from eventlog.errors import Refused
from eventlog.host.feedback import notice
from eventlog.host.hashing import hash_files
from eventlog.log.core import LogCore
from eventlog.shardset import span
from eventlog.state.artifacts import newest_artifact
from eventlog.state.ledger import Checkpoint, Ledger, SeqSet, nfc
from eventlog.state.lineage import newest_checkpoint
from eventlog.state.weights import Weights, ancestry, find_weights, label
from eventlog.text import quoted
from eventlog.training.checkpoints import Saved
from eventlog.training.locations import recorded_path
from eventlog.training.reporting import Job
from eventlog.training.starting import is_earlier
from eventlog.wrapper import weights

_MOST_COMPARED = 100
_NOTHING, _UNRECORDED = "no weights", "weights that no checkpoint records"


def fresh_weights(log: LogCore, path: str, run: str) -> Saved:
    """The checkpoint that a command is about to go on from, unless the log knows a newer one."""
    found = weights.look_at(log, path)
    refuse_stale_weights(log, path, found, run)
    return found


def refuse_stale_weights(log: LogCore, path: str, found: Saved, run: str) -> None:
    if found.digest is not None:
        log.read(lambda ledger: _refuse_stale(ledger, path, found, nfc(run)))


def _refuse_stale(ledger: Ledger, path: str, found: Saved, name: str) -> None:
    if not (saved_there := ledger.checkpoints_by_path.get(found.path or "")):
        return
    alike = _recorded_as(ledger, found)
    if alike and alike.issubset(ledger.abandoned):
        raise Refused(
            f"the weights at {path} are {label(ledger.checkpoints[alike.max()])}, "
            "which a rollback abandoned",
            "Put back the weights that the run was rolled back to.",
        )
    alike, surviving = alike - ledger.abandoned, saved_there - ledger.abandoned
    if not alike or not surviving or alike.max() >= surviving.max():
        return
    old, new = ledger.checkpoints[alike.max()], ledger.checkpoints[surviving.max()]
    if new.run != name and (run := ledger.runs.get(name)):
        left_off = newest_checkpoint(ledger, run)
        if (left_off.seq if left_off else run.parent and run.parent.checkpoint) in {*alike}:
            return  # runs take turns in one folder, and these are this run's
    target = label(old) if old.run == new.run else f"{new.run}@start"
    raise Refused(
        f"the weights at {path} are {_describe(old)}, "
        f"but the newest saved there is {_describe(new)}",
        "Put the newer weights back or, if they are lost, give their shards back: "
        f"evlog rollback {quoted(target)} --reason TEXT",
    )


def _describe(checkpoint: Checkpoint) -> str:
    return label(checkpoint) + ("" if checkpoint.step is None else f" (step {checkpoint.step})")


def _recorded_as(ledger: Ledger, found: Saved) -> SeqSet:
    """The checkpoints that these weights are, whatever became of logs and older saves.

    A folder of several saves is the newest one whose own files are still in it.
    """
    present, seen = weights.weights_in(found), set[str]()
    alike, is_here = SeqSet(), False
    for checkpoint in _saved_under(ledger, found.path or "") if present else ():
        held = weights.weights_in(checkpoint)
        if new := held - seen:
            # Some may have been pruned. But part of the first save may be just a frozen base.
            is_pruned = bool(seen) and present <= held and not new.isdisjoint(present)
            seen |= new
            if is_here := new <= present or is_pruned:
                alike = SeqSet()
        else:  # the last save again, now with its folder
            is_here = held == present or (is_here and present <= held)
        if is_here:
            alike.add(checkpoint.seq)
    exact = SeqSet(ledger.checkpoints_by_digest.get(found.digest or "") or ())
    return exact | alike if present <= seen else exact


def _saved_under(ledger: Ledger, path: str) -> Iterator[Checkpoint]:
    """The newest checkpoints at a path, and those that a callback recorded inside it."""
    there = (ledger.checkpoints_by_path.get(path) or SeqSet())[-_MOST_COMPARED:]
    runs = {ledger.checkpoints[seq].run for seq in there}
    for seq in there.union(*(ledger.runs[run].checkpoints[-_MOST_COMPARED:] for run in runs)):
        if f"{(checkpoint := ledger.checkpoints[seq]).path}/".startswith(f"{path}/"):
            yield checkpoint


def refuse_other_weights(log: LogCore, path: str, found: Saved, run: str, resume: str) -> None:
    """Resuming can be a rollback. Refuse it if `path` holds another of the run's checkpoints."""

    def check(ledger: Ledger) -> None:
        target, alike = find_weights(ledger, resume), _recorded_as(ledger, found) - ledger.abandoned
        if target.run.name != nfc(run) or not alike or not alike.issubset(target.run.checkpoints):
            return
        if not is_earlier(ledger, target):
            return
        if not target.checkpoint or target.checkpoint.seq not in alike:
            raise Refused(
                f"the weights at {path} are {_describe(ledger.checkpoints[alike.max()])}, "
                f"and not {resume}, so nothing was rolled back",
                f"To go on from them, drop --resume. To go back, put {resume} there.",
            )

    log.read(check)


def with_surprise(log: LogCore, job: Job, path: str, before: Saved) -> Saved:
    """Note if the weights are not where the run left off. The script may fetch its own."""
    recorded = recorded_path(log, path)
    found, is_expected = log.read(lambda ledger: _surprise(ledger, job.run, recorded, before))
    if found is not None and not is_expected:
        advice = (
            "That is usual after a crash, and reports will mention it"
            if found == _UNRECORDED
            else "Unless the command fetches its own, stop it and put them back, or use --resume"
        )
        notice(f"{path} holds {found}, which is not where {job.run} left off. {advice}")
    return structs.replace(before, found=found)


def _surprise(ledger: Ledger, name: str, path: str, before: Saved) -> tuple[str | None, bool]:
    """What is there in place of the run's own weights, and whether it may be a base model."""
    run = ledger.runs[name]
    surviving = run.checkpoints - ledger.abandoned
    saved_here = surviving & (ledger.checkpoints_by_path.get(path) or SeqSet())
    if not (present := weights.weights_in(before)):
        return _NOTHING if saved_here else None, False
    # A callback records its own folders inside the path, after the wrapper's newest.
    own = (
        saved_here[-1:]
        | (surviving - span(0, saved_here.max() if saved_here else 0))[-_MOST_COMPARED:]
    )
    links = ancestry(ledger, Weights(run, None, run.tip))
    known = [*map(ledger.checkpoints.__getitem__, own), *(link.checkpoint for link in links)]
    files = [digest for each in known if each for digest in each.files.values()]
    alike = _recorded_as(ledger, before)
    if present.issubset(files):
        if saved_here and not alike:
            return f"only some files of {label(ledger.checkpoints[saved_here.max()])}", False
        return None, False
    if alike and alike.max() not in own:
        return label(ledger.checkpoints[alike.max()]), False
    return _UNRECORDED, not surviving


def refuse_changed_shards(log: LogCore, job: Job) -> None:
    """The log must not say that one file was trained on, when it was another.

    One shard is hashed. Of a plan's many files, only the sizes are checked.
    """
    files = [file for file in job.files if file.sha256 and os.path.isfile(file.path or "")]
    recorded = log.read(lambda ledger: [newest_artifact(ledger, f.dataset, f.shard) for f in files])
    for file, artifact in zip(files, recorded, strict=True):
        path = file.path or ""
        is_changed = artifact is not None and artifact.bytes not in (None, os.path.getsize(path))
        if is_changed or (job.shard and hash_files([path])[0].sha256 != file.sha256):
            raise Refused(
                f"{path} has changed since it was recorded as {file.dataset}/{file.shard}",
                "Put it back, or record the new version: "
                f"evlog add {quoted(file.dataset)} {quoted(path)} --shard {file.shard}",
            )
