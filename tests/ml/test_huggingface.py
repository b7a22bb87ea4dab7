import sys

from tests.ml.support import JOBS, checkpoints, launch
from tests.wrapper.scripts import consumed, events

JOB = JOBS / "with_trainer.py"
WRAPPED = "run d --run r --checkpoint out --json --"


def test_under_the_wrapper_each_checkpoint_holds_every_ranks_files(log, evlog, torchrun):
    evlog.process(WRAPPED, *torchrun, JOB, "healthy", timeout=300)
    assert (checkpoints(log), consumed(log)) == ([2, 4, 6, 6], [0])
    for saved in events(log, "checkpoint.saved")[:3]:  # though rotation has removed two
        assert {"model.safetensors", "rng_state_0.pth", "rng_state_1.pth"} <= {*saved["files"]}
        assert saved["tokens"] == saved["step"] * 32
    provenance = events(log, "run.started")[-1]["provenance"]
    assert (provenance["seed"], provenance["world_size"]) == (11, 2)


def test_an_uncaught_exception_on_another_rank_is_recorded(log, torchrun):
    launch(*torchrun, JOB, "crash", succeeds=False)
    [failed] = events(log, "run.failed")
    assert (failed["cause"], failed["reason"][:7]) == ("out-of-memory", "rank 1:")
    assert checkpoints(log) == [2]


def test_a_swallowed_exception_consumes_nothing_despite_exit_0_and_a_checkpoint(log, evlog):
    result = evlog.process(WRAPPED, sys.executable, JOB, "swallowed", status=1, timeout=300)
    [attempt] = result.json["attempts"]
    assert "stopped after step 3" in attempt["reason"]
    assert (attempt["outcome"], consumed(log)) == ("unknown", [])


def test_without_a_key_training_goes_on_with_warnings(log, monkeypatch, tmp_path):
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "keyless"))
    assert "checkpoint-6 was not recorded" in launch(sys.executable, JOB, "healthy").stderr
    assert events(log, "checkpoint.saved") == []
