"""Against eventsourcing, which signs nothing; git, which does; Python's start; and hashlib."""

import hashlib
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

import eventlog
from eventlog.events import CursorMoved, DatasetDeclared
from eventlog.host.hashing import hash_weights
from tests.benchmarks.logs import command, mixed_events, one_event_commits
from tests.servers import require_program


class Cursor(Aggregate):
    def __init__(self, dataset):
        self.dataset, self.to = dataset, 0

    @event("Moved")
    def move(self, to):
        self.to = to


class Peer:
    def __init__(self, **environment):
        self.application, self.cursor = Application(env=environment), Cursor("d")
        self.application.save(self.cursor)

    def append(self, commits, events_each):
        for _ in range(commits):
            for _ in range(events_each):
                self.cursor.move(self.cursor.to + 1)
            self.application.save(self.cursor)

    def replay(self):
        cursors, start, application = {}, 1, self.application
        while page := application.recorder.select_notifications(start, 10_000):
            for notification in page:
                moved = application.mapper.to_domain_event(notification)
                cursors[moved.originator_id] = getattr(moved, "to", 0)
            start = page[-1].id + 1
        assert cursors == {self.cursor.id: self.cursor.to}


@pytest.fixture
def peer(tmp_path):
    return Peer(PERSISTENCE_MODULE="eventsourcing.sqlite", SQLITE_DBNAME=str(tmp_path / "peer.db"))


@pytest.fixture
def append(log):
    log.append(DatasetDeclared("d", 10_000_000))
    positions = itertools.count(1)

    def append(commits, events_each):
        for _ in range(commits):
            log.append(*[CursorMoved("d", next(positions)) for _ in range(events_each)])

    return append


def rates(events, ours, theirs):
    return f"{events / ours:,.0f} against {events / theirs:,.0f} events/s"


@pytest.mark.parametrize(
    ("work", "commits", "events_each", "target"),
    [("Batches of 1,000 events", 10, 1000, "4×"), ("One durable append at a time", 200, 1, "1.2×")],
)
def test_append(duel, record, append, peer, work, commits, events_each, target):
    ours, theirs = duel(
        lambda: append(commits, events_each), lambda: peer.append(commits, events_each), 21
    )
    record(
        f"{work}, against eventsourcing",
        f"{theirs / ours:.2f}×",
        f"≥ {target}",
        rates(commits * events_each, ours, theirs),
    )


@pytest.mark.parametrize(
    ("shape", "target"),
    [("batches", "≥ 3×"), ("one-event commits by two signers", "≥ 2×"), ("mixed types", "")],
)
def test_replay(duel, record, append, peer, log, tmp_path, shape, target):
    peer.append(100, 1000)
    if shape == "batches":
        append(100, 1000)
    elif shape == "mixed types":
        log = eventlog.open(mixed_events(tmp_path / "ours", 100_000, 10_000))
    else:
        log = eventlog.open(one_event_commits(tmp_path / "ours", 100_000, signers=2))
    ours, theirs = duel(log.replay, peer.replay, 7)
    record(
        f"Replay of 100,000 events in {shape}, against eventsourcing",
        f"{theirs / ours:.2f}×",
        target,
        rates(100_000, ours, theirs),
    )


def test_verify_against_git(duel, record, tmp_path):
    key, signers, commits = tmp_path / "key", tmp_path / "signers", 100
    subprocess.run(
        [require_program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key], check=True
    )
    signers.write_text("me@example.org " + key.with_suffix(".pub").read_text())
    settings = [
        "user.name=me",
        "user.email=me@example.org",
        "gpg.format=ssh",
        f"user.signingkey={key}",
    ]
    settings.append(f"gpg.ssh.allowedSignersFile={signers}")
    git = ["git", "-C", tmp_path, *(word for each in settings for word in ("-c", each))]
    subprocess.run([*git, "init", "-q"], check=True)
    for number in range(commits):
        subprocess.run([*git, "commit", "-qS", "--allow-empty", "-m", str(number)], check=True)

    def git_log():
        assert subprocess.check_output([*git, "log", "--show-signature"]).count(b"Good ") == commits

    with eventlog.open(one_event_commits(tmp_path / "ours", 20_000)) as log:
        ours, theirs = duel(log.verify, git_log, 5)
    ours, theirs = 20_000 / ours, commits / theirs
    record(
        "Full verify, against `git log --show-signature`",
        f"{ours / theirs:.0f}×",
        "≥ 150×",
        f"{ours:,.0f} against {theirs:,.0f} commits/s",
    )


def test_verify_against_the_peers_unchecked_read(duel, record, append, peer, log):
    append(100, 1000), peer.append(100, 1000)
    ours, theirs = duel(log.verify, peer.replay, 5)
    record(
        "Full verify of batches, against eventsourcing's replay",
        f"{theirs / ours:.2f}×",
        "",
        rates(100_000, ours, theirs),
    )


@pytest.mark.parametrize("other", ["bare imports", "git commit"])
def test_the_append_command(duel, record, append, workspace, other):
    imports = "import sqlite3, orjson, msgspec, cryptography.hazmat.primitives.asymmetric.ed25519"
    git = ["git", "-c", "user.name=me", "-c", "user.email=me@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    words = (
        [*git, "commit", "--allow-empty", "-qm", "x"]
        if other == "git commit"
        else [sys.executable, "-c", imports]
    )
    positions = itertools.count(1)
    ours, theirs = duel(
        lambda: command(workspace, "append", "cursor.moved", "dataset=d", f"to={next(positions)}"),
        lambda: subprocess.run(words, capture_output=True, check=True),
        41,
    )
    target = "≤ 1.4×" if other == "bare imports" else ""
    record(
        f"Time of `evlog append`, over that of {other}",
        f"{ours / theirs:.2f}×",
        target,
        f"{ours * 1e3:.0f} against {theirs * 1e3:.0f} ms",
    )


@pytest.mark.parametrize(("files", "size"), [(16, 64 << 20), (2000, 256 << 10), (20_000, 4096)])
def test_hashing(duel, record, tmp_path, files, size):
    paths = [tmp_path / f"{number}.bin" for number in range(files)]
    for path in paths:
        path.write_bytes(os.urandom(1024) * (size // 1024))

    def digest(path):
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256")

    def with_hashlib():
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(digest, paths))

    ours, theirs = duel(lambda: hash_weights(str(tmp_path)), with_hashlib, 7)
    record(
        f"Hashing {files:,} files of {size >> 10:,} KB, against hashlib on every core",
        f"{theirs / ours:.2f}×",
        "≥ 0.9×",
        f"{files * size / ours / 1e6:,.0f} MB/s",
    )
