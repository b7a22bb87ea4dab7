"""What a command is about to start from: its weights, and its shards' files."""

import os

from msgspec import structs

from eventlog.errors import Refused
from eventlog.host.feedback import notice
from eventlog.host.hashing import hash_files
from eventlog.log.core import LogCore
from eventlog.shardset import span
from eventlog.state.artifacts import newest_artifact
from eventlog.state.ledger import Ledger, SeqSet, nfc
from eventlog.state.weights import Weights, ancestry, find_weights, label
from eventlog.text import quoted
from eventlog.training.checkpoints import Saved, refuse_stale_weights
from eventlog.training.locations import recorded_path
from eventlog.training.reporting import Job
from eventlog.wrapper import weights

_NOTHING, _UNRECORDED = "no weights", "weights that no checkpoint records"


def fresh_weights(log: LogCore, path: str | None) -> Saved:
    """The checkpoint that a command is about to go on from, unless the log knows a newer one."""
    found = weights.look_at(log, path)
    if path is not None and found.digest is not None:
        refuse_stale_weights(log, path, found.digest)
    return found


def refuse_later_weights(log: LogCore, path: str, run: str, resume: str) -> None:
    """Resuming can be a rollback. Refuse it if it would abandon the very weights at `path`."""
    digest = weights.look_at(log, path).digest

    def check(ledger: Ledger) -> None:
        target = find_weights(ledger, resume)
        alike = SeqSet(ledger.checkpoints_by_digest.get(digest or "") or ()) - ledger.abandoned
        if target.run.name != nfc(run) or not alike or not alike.issubset(target.run.checkpoints):
            return
        is_newest = target.checkpoint is None and target.tip == target.run.tip
        if not is_newest and alike.min() > (target.checkpoint.seq if target.checkpoint else 0):
            raise Refused(
                f"the weights at {path} are {label(ledger.checkpoints[alike.max()])}, "
                f"which is later than {resume}, so nothing was rolled back",
                "To go on from them, drop --resume. To go back, put the earlier weights there.",
            )

    log.read(check)


def with_surprise(log: LogCore, job: Job, path: str, before: Saved) -> Saved:
    """Note if the weights are not where the run left off. The script may fetch its own."""
    recorded = recorded_path(log, path)
    found, is_expected = log.read(lambda ledger: _surprise(ledger, job.run, recorded, before))
    if found is not None and not is_expected:
        notice(
            f"{path} holds {found}, which is not where {job.run} left off. Unless the command "
            "fetches the right weights itself, stop it and put them back, or use --resume"
        )
    return structs.replace(before, found=found)


def _surprise(ledger: Ledger, name: str, path: str, before: Saved) -> tuple[str | None, bool]:
    """What is there in place of the run's own weights, and whether it may be a base model."""
    run = ledger.runs[name]
    surviving = run.checkpoints - ledger.abandoned
    saved_here = surviving & (ledger.checkpoints_by_path.get(path) or SeqSet())
    if not weights.has_new_weights(Saved(), before):
        return _NOTHING if saved_here else None, False
    # A callback records its own folders inside the path, after the wrapper's newest.
    own = saved_here[-1:] | (surviving - span(0, saved_here.max() if saved_here else 0))[-100:]
    links = ancestry(ledger, Weights(run, None, run.tip))
    known = [*map(ledger.checkpoints.__getitem__, own), *(link.checkpoint for link in links)]
    files = [digest for each in known if each for digest in each.files.values()]
    if not weights.has_new_weights(Saved(), before, besides=files):
        return None, False
    if alike := ledger.checkpoints_by_digest.get(before.digest or ""):
        return label(ledger.checkpoints[alike[-1]]), False
    return _UNRECORDED, not surviving and not run.plan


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
