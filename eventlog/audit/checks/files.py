"""Checks on the files behind shards, and on the state files."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256

from eventlog.audit.findings import Here, Occurrence, check, local_check
from eventlog.audit.history import History, shards_in
from eventlog.cache.index import Entry
from eventlog.events import ArtifactDeleted, ArtifactStored, Note, ShardsReady, ShardsUnready
from eventlog.host.disk import read_if_there
from eventlog.host.feedback import Progress, notice
from eventlog.host.hashing import hash_files
from eventlog.shardset import ShardSet
from eventlog.state.artifacts import current_files, newest_artifact, versions
from eventlog.state.ledger import Artifact, Place
from eventlog.text import count_of, shorten
from eventlog.training.locations import is_overwritten, local_path

_HASHED_UNASKED = 256 << 20
_STATE_FILE = r"(?i)(?:ready|cursor|usage)\.json\b"
_PROBLEMS = {
    "changed": "Files of {name} on this machine differ from those recorded",
    "missing": "Files of {name} are missing from this machine",
    "elsewhere": "Files of {name} are recorded at paths that this machine does not have",
}

_File = tuple[Place, Artifact, str]


@check("deleted-while-ready")
def deleted_while_ready(history: History) -> Iterator[Occurrence]:
    ledger = history.ledger
    for name, dataset in ledger.datasets.items():
        if not history.seqs(ArtifactDeleted, dataset=name):
            continue
        ready, has_list = dataset.all_shards(), False
        settled = dataset.only_ready(ready) | dataset.ever_consumed() | dataset.held_out
        for entry in history.entries(ArtifactDeleted, ShardsReady, ShardsUnready, dataset=name):
            shards = shards_in(entry, name)
            if isinstance(entry.data, ShardsReady):
                ready, has_list = (ready if has_list else ShardSet()) | shards, True
                continue
            if isinstance(entry.data, ArtifactDeleted) and shards.intersect(ready):
                file = newest_artifact(ledger, name, shards.min(), entry.seq - 1)
                if file is not None and file.deleted != entry.seq:
                    continue
                yield _deletion(name, shards, entry.seq, shards.issubset(settled))
            ready -= shards


def _deletion(name: str, shards: ShardSet, seq: int, is_settled: bool) -> Occurrence:
    return Occurrence(
        severity="info" if is_settled else "warning",
        message="The file of {shards} was deleted while it was listed as ready"
        + (". It is ready again, or was consumed." if is_settled else ", and it never trained."),
        advice="" if is_settled else "Put it back with `evlog add {dataset} FILE --shard N`.",
        dataset=name,
        shards=shards,
        events=[seq],
    )


@check("changed-after-use")
def changed_after_use(history: History) -> Iterator[Occurrence]:
    ledger = history.ledger
    for use in history.uses:
        if not ledger.datasets[use.dataset].stored:
            continue
        known = versions(ledger, Place(use.dataset, use.shard, None))
        trained = known[1:] and newest_artifact(ledger, use.dataset, use.shard, use.claimed)
        if not trained or trained.sha256 is None:
            continue
        changed = None
        for file in known:
            if file.seq > trained.seq and file.stage == trained.stage and file.sha256:
                if file.sha256 == trained.sha256:
                    changed = None
                elif changed is None or changed.sha256 != file.sha256:
                    changed = file
        if changed is not None:
            yield Occurrence(
                severity="warning",
                message="The content of {shards} changed after it was handed out for training.",
                advice="Keep the old files if the run must be repeatable. "
                "`evlog shards RUN --json` gives their digests.",
                dataset=use.dataset,
                shards=[use.shard],
                events=[trained.seq, use.seq, changed.seq],
                since=changed.seq,
            )


@check("file-drift")
def unexplained_edits(history: History) -> Iterator[Occurrence]:
    """An imported line that names a state file, and says nothing that could be replayed."""
    for entry in history.load(history.seqs(Note, ArtifactStored) & history.index.imported()):
        text = (entry.imported and entry.imported.text) or ""
        if re.search(_STATE_FILE, text) and not _has_sequel(history, entry):
            yield Occurrence(
                severity="info",
                message="The imported history edits a state file without saying how: {text}",
                advice="Compare `evlog replay --out DIR` with the file that you have.",
                facts={"text": shorten(text, 300)},
                dataset=next(iter(entry.subject.shards), None),
                topic="imported",
                events=[entry.seq],
            )


def _has_sequel(history: History, entry: Entry) -> bool:
    """Whether the same line gave another event, as when a repository shows the file's content."""
    if entry.seq + 1 == history.size:
        return False
    following = history.index.entry(entry.seq + 1)
    return following.imported == entry.imported and following.type != entry.type


@local_check("file-drift")
def hand_edits(history: History, here: Here) -> Iterator[Occurrence]:
    if (tracker := here.log.tracker()) is None:
        return
    for file in tracker.hand_edits(history.ledger):
        content = read_if_there(os.path.join(tracker.root, file.path)) or b""
        yield Occurrence(
            severity="warning",
            message="{path} was edited by hand, so no shard is handed out.",
            advice="{advice}",
            facts={"path": file.path, "advice": tracker.advice(file)},
            dataset=file.dataset,
            topic=f"{file.path} {sha256(content).hexdigest()}",
        )


@local_check("file-drift")
def shard_files(history: History, here: Here) -> Iterator[Occurrence]:
    """A file has no event to date its trouble by, so the files themselves name the finding."""
    groups: dict[tuple[str, str], list[_File]] = {}
    for problem, file in _problems(history, here):
        groups.setdefault((file[0].dataset, problem), []).append(file)
    for (name, problem), files in groups.items():
        seqs = sorted(artifact.seq for _, artifact, _ in files)
        paths = sorted(artifact.path or "" for _, artifact, _ in files)
        more = f" and {len(paths) - 3:,} more" * (len(paths) > 3)
        yield Occurrence(
            severity="info" if problem == "elsewhere" else "warning",
            message=_PROBLEMS[problem] + ": {paths}.",
            advice="Put them back, `evlog add` the new content or place, or append "
            "artifact.deleted." * (problem != "elsewhere"),
            facts={"name": name, "paths": ", ".join(paths[:3]) + more},
            dataset=name,
            topic=f"{problem} {seqs}",
            shards=[p.shard for p, _, _ in files if p.shard is not None and p.split is None],
            events=seqs,
        )


def _problems(history: History, here: Here) -> Iterator[tuple[str, _File]]:
    """By size. Of the rest, the files written last are hashed, as far as the budget goes."""
    unsure: list[tuple[float, int, _File]] = []
    for file in _local_files(history, here):
        place, artifact, path = file
        if not os.path.exists(path):
            if not (artifact.uri or history.ledger.datasets[place.dataset].uri):
                was_here = artifact.bytes is not None and os.path.isdir(os.path.dirname(path))
                yield "missing" if was_here else "elsewhere", file
        elif os.path.isfile(path):
            status = os.stat(path)
            if artifact.bytes not in (None, status.st_size):
                yield "changed", file
            elif artifact.sha256 is not None and os.access(path, os.R_OK):
                unsure.append((status.st_mtime, status.st_size, file))
    chosen, budget = [], _HASHED_UNASKED
    for _, size, file in sorted(unsure, key=lambda each: -each[0]):
        if here.hash_all or size <= budget:
            chosen.append(file)
            budget -= size
    if skipped := len(unsure) - len(chosen):
        notice(f"{count_of(skipped, 'file')} compared by size only; --data hashes them all")
    for file, hashed in zip(chosen, hash_files([path for *_, path in chosen]), strict=True):
        if hashed.sha256 != file[1].sha256:
            yield "changed", file


def _local_files(history: History, here: Here) -> Iterator[_File]:
    """Not those that only an import names: their paths belong to another repository."""
    imported, keys = history.index.imported(), list(history.ledger.artifacts)
    with Progress("Looking at files", len(keys)) as progress:
        for place in map(Place.from_key, keys):
            for artifact in current_files(history.ledger, place):
                path = local_path(here.log, artifact.path or "") if artifact.path else ""
                if artifact.uri and is_overwritten(history.ledger, place, artifact):
                    continue
                if os.path.isabs(path) and "\0" not in path and artifact.seq not in imported:
                    yield place, artifact, path
            progress.advance()
