"""SIGKILL at random moments. What was acknowledged survives, and the next command just works."""

import itertools
import json
import os
import random
import shutil
import signal
import sqlite3
import time
import traceback
from collections import Counter
from contextlib import closing, contextmanager

import pytest
import sqlite_utils  # noqa: F401  loaded before the forks, so that kills land in real work

import eventlog
from eventlog.events import CursorMoved, Custom, DatasetDeclared, ShardsConsumed
from eventlog.stores import schema
from tests.support import IS_LONG

KILLS = 125 if IS_LONG else 12
"""In each of the eight tests below."""

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Child:
    """A forked process that calls `work(acknowledge)` until it is killed."""

    def __init__(self, work, folder):
        self.errors = folder / "errors"
        self.acknowledgements = folder / f"acknowledged-{os.urandom(4).hex()}"
        descriptor = os.open(self.acknowledgements, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.pid = os.fork()
        if not self.pid:
            try:
                work(lambda text: os.write(descriptor, f"{text}\n".encode()))
                signal.pause()
            except BaseException:
                self.errors.write_text(traceback.format_exc())
            finally:
                os._exit(1)
        os.close(descriptor)

    def kill(self):
        """Returns what it had acknowledged."""
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        assert not self.errors.exists(), self.errors.read_text()
        return self.acknowledgements.read_text().split("\n")[:-1]


@pytest.fixture
def killed(tmp_path):
    """`killed(work, seconds)`: run `work`, and kill it within so long after its first word."""
    chance = random.Random(0)

    def run(work, seconds):
        child = Child(work, tmp_path)
        while not child.acknowledgements.stat().st_size and not child.errors.exists():
            time.sleep(0.001)
        time.sleep(chance.uniform(0, seconds))
        return child.kill()[1:]

    return run


@pytest.fixture(params=["sqlite", "directory"])
def log(request, workspace, tmp_path):
    eventlog.new_key("crash")
    url = None if request.param == "sqlite" else f"file://{tmp_path}/shared"
    with eventlog.init(workspace, url) as opened:
        opened.append(DatasetDeclared("d", 100_000), DatasetDeclared("other", 1_000_000))
        opened.write_files()
        with opened.run("warm-up").claim("other") as shard:  # loads what the forks will need
            shard.done()
        yield opened


@contextmanager
def other_writers(log, tmp_path):
    """Two more processes write all the while, and change state files as they do."""

    def work(acknowledge):
        with eventlog.open() as own:
            while True:
                got = own.claim("background", "other")
                own.done(got.claim)
                acknowledge(got.shard)
                time.sleep(0.1)

    children = [Child(work, tmp_path) for _ in range(2)]
    try:
        yield
    finally:
        shards = [int(shard) for child in children for shard in child.kill()]
    assert len(shards) == len(set(shards))
    assert set(shards) <= log.replay().datasets["other"].consumed["background"]
    log.verify()


def assert_carries_on(workspace):
    for path in workspace.glob("*.json"):
        json.loads(path.read_bytes())
    with eventlog.open() as log:
        assert "edited" not in log.status().files.values()
        log.append(Custom("x.after", {}))


def test_during_append_and_replay(log, killed, workspace, tmp_path):
    def work(acknowledge):
        with eventlog.open() as own:
            acknowledge("ready")
            for turn in itertools.count():
                shard = own.state().datasets["d"].cursor
                events = (
                    CursorMoved("d", shard + 1),
                    ShardsConsumed("d", [shard], "r"),
                    Custom("x.end", {}),
                )
                acknowledge(own.append(*events).ids[0])
                if turn % 3 == 2:
                    (workspace / "d__train_cursor.json").unlink(missing_ok=True)
                    own.write_files()
                    own.close()

    acknowledged = []
    with other_writers(log, tmp_path):
        for _ in range(KILLS):
            acknowledged += killed(work, 0.06)
            assert_carries_on(workspace)
    assert acknowledged
    assert set(acknowledged) <= {entry.id for entry in log.events(dataset="d")}
    state = log.replay().datasets["d"]
    assert state.consumed["r"] == range(state.cursor)
    assert len(list(log.events(type="x.end"))) == state.cursor


def test_during_claims(log, killed, workspace, tmp_path):
    def work(acknowledge):
        run = eventlog.open().run("r")
        acknowledge("ready")
        while True:
            with run.claim("d") as shard:
                shard.done()
            acknowledge(shard.shard)

    acknowledged = []
    with other_writers(log, tmp_path):
        for _ in range(KILLS):
            acknowledged += map(int, killed(work, 0.05))
            assert_carries_on(workspace)
    log.done(log.claim("r", "d").claim)
    uses = Counter(
        s for e in log.events(type="shards.consumed", dataset="d") for s in e.data.shards
    )
    assert uses == dict.fromkeys(range(len(uses)), 1)
    assert acknowledged
    assert set(acknowledged) <= uses.keys()


def test_during_import(log, killed, workspace, tmp_path):
    history = tmp_path / "history.txt"

    def work(acknowledge):
        own = eventlog.open()
        acknowledge("ready")
        acknowledge(own.import_(history, datasets=["d"], oldest_first=True).added)

    with other_writers(log, tmp_path):
        for turn in range(1, KILLS + 1):
            history.write_text(
                "".join(f"train shard cursor -> {n + 1}\n" for n in range(20 * turn))
            )
            started = time.monotonic()
            log.import_(history, datasets=["d"], oldest_first=True, preview=True)
            is_acknowledged = killed(work, 3 * (time.monotonic() - started))
            assert_carries_on(workspace)
            added = log.import_(history, datasets=["d"], oldest_first=True).added
            assert added == 0 or (added == 20 and not is_acknowledged)
    assert log.replay().datasets["d"].cursor == len(list(log.events(dataset="d"))) - 1 == 20 * KILLS


def test_during_init(killed, tmp_path, monkeypatch, evlog):
    for turn in range(KILLS):
        folder = tmp_path / f"workspace-{turn}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("EVLOG_HOME", str(tmp_path / f"home-{turn}"))
        identities = killed(
            lambda say: (say("ready"), say(eventlog.init().status().identity)), 0.03
        )
        assert evlog("init", status=None).status in (0, 2)
        evlog("append note text=after")
        assert identities in ([], [evlog("verify --json").json["identity"]])


def test_during_a_migration(killed, workspace, tmp_path, monkeypatch):
    with eventlog.init() as log:
        for _ in range(20):
            log.append(*[Custom("x.bulk", {"text": "x" * 2000})] * 50)
        state = log.state()
    database, migration = workspace / ".evlog/log.db", tmp_path / "0002_rebuild.py"
    migration.write_text("def migrate(db):\n    db['commits'].transform(not_null={'size'})\n")
    files = schema.migration_files() | {"0002_rebuild": str(migration)}
    monkeypatch.setattr(schema, "migration_files", lambda: files)
    shutil.copy(database, tmp_path / "before.db")
    for _ in range(KILLS):
        shutil.copy(tmp_path / "before.db", database)
        killed(lambda say: (say("ready"), eventlog.open().state()), 0.03)
        with eventlog.open() as log:
            assert log.replay() == state
        with closing(sqlite3.connect(database)) as connection:
            assert connection.execute("SELECT count(*) FROM _sqlite_migrations").fetchone() == (2,)
            assert connection.execute("PRAGMA user_version").fetchone() == (2,)
