"""The faults that cost real runs their shards, caused for real under torchrun."""

import os
import subprocess
import sys

import psutil
import pytest
import torch

from tests.ml.support import JOBS, checkpoints, launch
from tests.wrapper.scripts import consumed, events, is_untouched

FAULTS = {
    "bug=static": "ddp-static-graph",
    "bug=unused": "ddp-unused-parameters",
    "bug=hang": "stalled",
    "trainer.max_steps=5": "hydra-override",
}


def test_no_fault_moves_the_cursor_and_the_repaired_job_trains_each_shard_once(
    log, evlog, torchrun, workspace
):
    job = [*torchrun, JOBS / "ddp.py", "shard={shard}"]
    line = "run d --run r --checkpoint ckpt.pt --all --json"
    for override, cause in FAULTS.items():
        stall = "--stall 25s" * (cause == "stalled")
        result = evlog.process(f"{line} {stall} --", *job, override, status=1, timeout=300)
        [attempt] = result.json["attempts"]
        assert attempt["shards"] == attempt["freed"] == {"d": [0]}
        failed = events(log, "claim.failed")[-1]
        assert (failed["claim"], failed["cause"]) == (attempt["claim"], cause), result.err
        assert is_untouched(log)
        if cause == "stalled":
            assert (failed["evidence"]["progress"], failed["evidence"]["step"]) == ("partial", 2)
            folders = [each.info["cwd"] for each in psutil.process_iter(["cwd"])]
            assert folders.count(str(workspace)) == 1  # this test, and no worker

    evlog.process(f"{line} --", *job, timeout=900)
    assert torch.load("ckpt.pt")[1] == [0, 1, 2, 3, 4, 5]
    assert [each["shards"] for each in events(log, "shards.consumed")] == [[n] for n in range(6)]
    assert (log.state().datasets["d"].cursor, checkpoints(log)) == (6, [4] * 6)
    provenance = events(log, "run.started")[-1]["provenance"]
    assert (provenance["world_size"], provenance["packages"]["torch"]) == (2, torch.__version__)


def launch_by_hand(port, *words):
    """With no torchrun there is no store until rank 0 opens one."""
    shared = {**os.environ, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2"}
    ranks = [
        subprocess.Popen(words, env={**shared, "RANK": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "10"
    ]
    return "".join(rank.communicate(timeout=300)[0] for rank in ranks)


@pytest.mark.parametrize("launcher", ["torchrun", "by hand"])
def test_every_rank_gets_the_same_shard_or_the_same_error(log, torchrun, port, launcher):
    if launcher == "torchrun":
        out = launch(*torchrun, JOBS / "handles.py").stdout
    else:
        out = launch_by_hand(port, sys.executable, JOBS / "handles.py")
    first, second = [line for line in out.splitlines() if "typo" in line]
    assert first == second
    assert first.startswith("[0, 1, 2, 3, 4, 5] ")
    assert consumed(log) == checkpoints(log) == [0, 1, 2, 3, 4, 5]
    assert all(len(each["files"]) == 2 for each in events(log, "checkpoint.saved"))


def test_an_exception_on_rank_1_is_recorded_while_rank_0_waits_in_a_collective(log, torchrun):
    launch(*torchrun, JOBS / "handles.py", "crash", succeeds=False)
    [failed] = events(log, "claim.failed")
    assert (failed["cause"], failed["reason"][:7]) == ("out-of-memory", "rank 1:")
    assert (consumed(log), log.claim("r", "d").shard) == ([0], 1)
