import sys
from pathlib import Path

import pytest

from tests.ml.support import JOBS, checkpoints, launch
from tests.wrapper.scripts import consumed, events

JOB = [sys.executable, JOBS / "with_lightning.py"]


@pytest.mark.parametrize("mode", ["script", "spawn"])
def test_ranks_that_start_later_get_the_parents_shard(log, mode):
    log.claim("other", "d")
    launch(*JOB, mode)
    assert Path("rank0.txt").read_text() == Path("rank1.txt").read_text() == "1"
    assert (consumed(log), len(events(log, "shards.claimed"))) == ([1], 2)
    assert checkpoints(log) == [2, 4, 6]
    provenance = events(log, "run.started")[-1]["provenance"]
    assert (provenance["seed"], provenance["world_size"]) == (5, 2)


def test_an_exception_on_rank_1_keeps_the_half_trained_shard_for_the_run(log):
    launch(*JOB, "crash", succeeds=False)
    for kind in ("run.failed", "claim.failed"):
        [failed] = events(log, kind)
        assert (failed["cause"], failed["reason"][:7]) == ("out-of-memory", "rank 1:")
    assert (checkpoints(log), consumed(log)) == ([2], [])
    assert (log.claim("other", "d").shard, log.claim("r", "d").shard) == (1, 0)


def test_asynchronous_saves_are_recorded_once_written(log):
    launch(*JOB, "async")
    assert checkpoints(log) == [2, 4, 6]


def test_under_the_wrapper(log, evlog):
    evlog.process("run d --run r --checkpoint ckpt --", *JOB, "script", timeout=300)
    assert (checkpoints(log), consumed(log)) == ([2, 4, 6, 6], [0])
