"""Logs to measure, written through the public API unless that would take hours."""

import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import eventlog
from eventlog.chain.keys import SecretKey
from eventlog.chain.writer import CommitWriter
from eventlog.events import (
    ArtifactStored,
    CursorMoved,
    Custom,
    DatasetDeclared,
    Note,
    ShardsConsumed,
    ShardsReady,
)

COMMAND = str(Path(sys.executable).with_name("evlog"))


def command(folder, *words, env=None):
    done = subprocess.run([COMMAND, *map(str, words)], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def one_event_commits(folder, count, signers=1):
    """Cursor moves, each sealed alone, by signers in turn. They go to the store in bulk."""
    with eventlog.init(folder) as log:
        keys = [SecretKey.generate(f"signer{number}") for number in range(signers)]
        for key in keys:
            log.add_key(key.public)
        log.append(DatasetDeclared("d", count + 1000))
        head, commits = log.newest_head(), []
        for number in range(count):
            key = keys[number % signers]
            writer = CommitWriter(head, key.public)
            writer.add(CursorMoved.TYPE, CursorMoved("d", number + 1))
            commit, stretch = writer.seal(key)
            head = stretch.after
            commits.append(commit)
        with log.follower.store.lock():
            log.follower.store.append(commits)
    return folder


def mixed_events(folder, events, shards):
    """A file a shard; half the shards consumed, scattered over 20 runs; then other types."""
    with eventlog.init(folder) as log:
        log.append(DatasetDeclared("d", shards), ShardsReady("d", range(shards)))
        log.append(*(DatasetDeclared(f"side-{number}", 1_000_000) for number in range(10)))
        stream = _mixed(shards)
        for start in range(log.state().size, events, 1000):
            log.append(*(next(stream) for _ in range(min(1000, events - start))))
    return folder


def _mixed(shards):
    for shard in range(shards):
        digest = sha256(b"%d" % shard).hexdigest()
        yield ArtifactStored(f"data/part-{shard}.tar", "d", shard, sha256=digest, bytes=1 << 30)
    for turn in range(shards // 2):
        yield ShardsConsumed("d", [turn * 7919 % shards], f"run-{turn % 20}")
    for turn in range(1_000_000):
        yield CursorMoved(f"side-{turn % 10}", turn // 10 + 1)
        yield Custom("x.eval", {"step": turn, "loss": 1 / (turn + 1)})
        yield Note(f"checked batch {turn}")
