import multiprocessing
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

import eventlog
from eventlog.events import DatasetDeclared, ShardsReady


@pytest.fixture(autouse=True)
def dataset(log):
    log.append(DatasetDeclared("d", 3, "hf://lab/d/{shard:03}.tar"))


def claim(evlog, options="", run="r"):
    return evlog(f"claim d --run {run} --json {options}").json


def test_the_cursor_moves_only_when_a_shard_has_trained(log, evlog):
    first = claim(evlog)
    assert (first["shard"], first["path"]) == (0, "hf://lab/d/000.tar")
    assert evlog("fail --json --reason 'CUDA OOM'", first["claim"]).json["cause"] == "out-of-memory"
    again, second = claim(evlog), claim(evlog)
    evlog("done", second["claim"])
    assert (again["shard"], log.state().datasets["d"].cursor) == (0, 0)
    evlog("done", again["claim"])
    assert log.state().datasets["d"].cursor == 2


def test_finishing_is_one_commit_and_safe_to_repeat(log, evlog, workspace):
    (workspace / "ckpt").write_text("weights")
    command = f"done {claim(evlog)['claim']} --checkpoint ckpt --step 5 --tokens 99 --position 7"
    evlog(command)
    last = list(log.events(limit=3))
    assert [entry.type for entry in last] == ["shards.consumed", "checkpoint.saved", "cursor.moved"]
    assert {entry.commit for entry in last} == {last[0].seq}
    assert (last[1].data.tokens, last[1].data.position) == (99, 7)
    assert evlog(command, "--json").json["repeated"]
    assert log.show().seq == last[-1].seq


def test_exit_statuses_and_passes(log, evlog):
    log.append(ShardsReady("d", [0]))
    held = claim(evlog)
    assert "1 claimed or planned, 2 not ready" in evlog("claim d --run r", status=6).err
    evlog("done", held["claim"])
    log.append(ShardsReady("d", [1, 2]))
    for _ in range(2):
        evlog("done", claim(evlog)["claim"])
    assert "--passes 2" in evlog("claim d --run r", status=5).err
    assert [claim(evlog, "--passes 2")[key] for key in ("pass", "shard")] == [2, 1]


def test_a_claim_from_the_command_stays_closed_after_its_process_exits(evlog):
    assert [evlog.process("claim d --run r --json").json["shard"] for _ in range(2)] == [0, 1]


@pytest.mark.parametrize(
    ("first", "second", "environment"),
    [
        ("--worker w", "--worker w", {}),
        ("--lease 1ms", "", {}),
        ("", "", {"SLURM_RESTART_COUNT": "1"}),
    ],
)
def test_a_takeover_refuses_and_records_the_late_finish(
    log, evlog, monkeypatch, first, second, environment
):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    old = claim(evlog, first)
    time.sleep(0.002)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert claim(evlog, second)["shard"] == old["shard"]
    assert "late finish" in evlog("done", old["claim"], status=3).err
    assert log.show().type == "finish.refused"
    assert not log.state().datasets["d"].consumed


def test_what_proves_nothing_takes_nothing_over(evlog, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    claim(evlog, "--worker w --lease 1h")
    assert claim(evlog, "--worker w", run="other")["shard"] == 1
    monkeypatch.setenv("SLURM_JOB_ID", "78")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert claim(evlog)["shard"] == 2


def test_a_python_process_holds_its_claim_exactly_while_it_lives(evlog):
    script = "import eventlog; s = eventlog.open().run('r').claim('d'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert claim(evlog)["shard"] == 1
        holder.kill()
    assert claim(evlog)["shard"] == 0


def test_a_shard_that_a_checkpoint_holds_in_part_is_taken_over_only_by_its_run(log, evlog):
    claim(evlog, "--lease 1ms")
    log.checkpoint("r", step=100)
    assert claim(evlog, run="other")["shard"] == 1
    assert claim(evlog)["shard"] == 0


def work_until_none_is_left(folder):
    with eventlog.open(folder) as log:
        run = log.run("swarm")
        while True:
            try:
                with run.claim("many") as shard:
                    shard.done()
            except eventlog.NoneFreeYet:
                time.sleep(0.02)
            except eventlog.NotEnoughShards:
                return


@pytest.mark.filterwarnings("ignore:.*fork")
def test_sixteen_processes_some_killed_consume_each_shard_once(log, workspace):
    log.append(DatasetDeclared("many", 1000))

    def start():
        worker = multiprocessing.get_context("fork").Process(
            target=work_until_none_is_left, args=[workspace]
        )
        worker.start()
        return worker

    workers, chance, killed = [start() for _ in range(16)], random.Random(0), 0
    while log.state().datasets["many"].free > 100:
        victim = workers.pop(chance.randrange(16))
        os.kill(victim.pid, signal.SIGKILL)
        victim.join()
        workers.append(start())
        killed += 1
        time.sleep(0.05)
    for worker in workers:
        worker.join()
    assert killed
    assert {worker.exitcode for worker in workers} == {0}
    uses = Counter(
        shard for entry in log.events(type="shards.consumed") for shard in entry.data.shards
    )
    assert uses == dict.fromkeys(range(1000), 1)
    assert log.state() == log.replay()
