"""Full and read-only disks, clocks that jump, closed pipes, and the order of sync and answer."""

import os
import re
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest

import eventlog
from eventlog.chain import writer
from eventlog.events import CursorMoved, DatasetDeclared, Note
from eventlog.host import disk
from tests.servers import require_program
from tests.support import EVLOG


@contextmanager
def small_disk(folder):
    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "none", folder], capture_output=True
    )
    if mount.returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["sqlite", "directory"])
def on_small_disk(request, workspace, monkeypatch):
    with small_disk(workspace):
        monkeypatch.chdir(workspace)
        eventlog.new_key("me")
        with eventlog.init(
            ".", None if request.param == "sqlite" else f"file://{workspace}/log"
        ) as log:
            log.append(DatasetDeclared("d", 1000), CursorMoved("d", 1))
            log.write_files()
        yield


@pytest.mark.parametrize("room", [0, 4096, 8192, 40_000, 60_000])
def test_a_full_disk(on_small_disk, evlog, workspace, room):
    with open(workspace / "filler", "wb", buffering=0) as filler:
        with suppress(OSError):
            while True:
                filler.write(bytes(4096))
        filler.truncate(filler.tell() - room)
    cursor = 1
    while (
        result := evlog(f"append cursor.moved dataset=d to={cursor + 1}", status=None)
    ).status == 0:
        cursor += 1
        if cursor == 40:
            return
    assert result.status == 4
    assert evlog("replay --json").json["datasets"]["d"]["cursor"] == cursor
    (workspace / "filler").unlink()
    evlog(f"append cursor.moved dataset=d to={cursor + 1}")
    evlog("replay --check")
    evlog("verify")


def test_a_read_only_log_is_still_readable(on_small_disk, evlog, workspace):
    subprocess.run(["mount", "-o", "remount,ro", workspace], check=True)
    for command in ("status", "log", "verify", "export", "replay --json", "replay --check"):
        evlog(command)
    for command in ("append note text=x", "claim d --run r", "replay"):
        evlog(command, status=4)


def test_a_file_size_limit_mid_commit_writes_nothing(log, evlog, tmp_path):
    (tmp_path / "big").write_text(
        '{"type": "note", "data": {"text": "%s"}}\n' % ("x" * 60_000) * 50
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    evlog.process("append", tmp_path / "big", status=4, preexec_fn=limit)
    assert log.verify().size == 1


def test_a_home_that_cannot_be_written_still_reads_and_writes(log, evlog, home, monkeypatch):
    monkeypatch.setenv("EVLOG_KEY", next(home.glob("keys/*.key")).read_text())
    monkeypatch.setenv("EVLOG_HOME", "/dev/null/home")
    evlog("append note text=x")
    assert len(evlog("log").out.splitlines()) == 2


def test_sqlite_on_a_network_disk_is_read_and_converted_but_not_written(log, evlog, monkeypatch):
    monkeypatch.setattr(disk, "_mounts", lambda: [("/", "nfs4")])
    evlog("status")
    error = evlog("append note text=x", status=4).err
    assert "nfs4" in error
    evlog(error.rpartition("evlog ")[2])
    assert evlog("append note text=x --json").json["size"] == 2


def test_a_clock_that_jumps_back(log, monkeypatch):
    log.append(DatasetDeclared("d", 3))
    held = log.claim("r", "d", lease="1h")

    class Past(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(1999, 1, 1, tzinfo=UTC)

    monkeypatch.setattr(writer, "datetime", Past)
    assert log.claim("r", "d").shard == 1
    log.done(held.claim)
    assert log.verify().size == log.show("1999-01-01").seq + 1
    assert log.replay().datasets["d"].consumed == {"r": [0]}


@pytest.mark.parametrize("command", ["log", "export", "replay --json", "append note text=x"])
def test_a_closed_pipe_is_quiet(log, command):
    log.append(*[Note("x" * 100)] * 2000)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*EVLOG, *command.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    log.verify()


@pytest.mark.parametrize(("store", "file"), [("sqlite", "log.db-wal"), ("directory", "shared/")])
def test_the_sync_comes_before_the_acknowledgement(workspace, tmp_path, store, file):
    strace = require_program("strace")
    eventlog.new_key("me")
    with eventlog.init(".", None if store == "sqlite" else f"file://{tmp_path}/shared") as log:
        log.append(Note("the open handle keeps the command from syncing as it closes"))
        calls = "trace=write,pwrite64,fsync,fdatasync"
        command = [
            strace,
            "-fy",
            "-s9999",
            "-e",
            calls,
            "-o",
            "trace",
            *EVLOG,
            "append",
            "note",
            "text=marker",
        ]
        subprocess.run(command, check=True, capture_output=True)
    trace = (workspace / "trace").read_text().splitlines()
    written = max(at for at, line in enumerate(trace) if "marker" in line and file in line)
    answered = next(at for at, line in enumerate(trace) if "write(1<" in line)
    assert any(re.search("sync", line) and file in line for line in trace[written + 1 : answered])


@pytest.mark.parametrize(
    "environment",
    [{"LC_ALL": "C"}, {"LC_ALL": "POSIX", "PYTHONUTF8": "0"}, {"PYTHONIOENCODING": "latin-1"}],
)
def test_any_locale(log, evlog, workspace, tmp_path, environment):
    folder = shutil.move(workspace, tmp_path / "dossier à moi")
    for command in (
        "verify --accept",
        "append dataset.declared dataset=ខ្មែរ shards=2",
        "append cursor.moved dataset=ខ្មែរ to=1",
    ):
        evlog.process(command, env=environment, cwd=folder)
    assert "ខ្មែរ" in evlog.process("replay", env=environment, cwd=folder).out
    assert (folder / "ខ្មែរ__train_cursor.json").read_text() == '{"next_index": 1}'
