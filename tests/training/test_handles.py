"""The handles in a training script: alone, and among ranks that have no torch store."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import eventlog
from eventlog.events import DatasetDeclared
from eventlog.training import failing, finishing
from tests.wrapper.scripts import consumed, events, eventually, is_untouched


@pytest.fixture
def run(log):
    log.append(DatasetDeclared(dataset="d", shards=3))
    Path("ckpt").write_text("weights")
    return log.run("r")


def test_done_consumes_the_shard(log, run):
    with run.claim("d") as shard:
        assert (["a", "b"][shard], f"{shard}", f"{shard:03}", shard.index) == ("a", "0", "000", 0)
        assert repr(shard).startswith("Shard(d/0, run='r'")
        assert shard.done(checkpoint="ckpt", step=5).shards == {"d": [0]}
    assert (consumed(log), log.state().runs["r"].step) == ([0], 5)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "out-of-memory"),
        (OSError(28, "No space left on device"), "disk-full"),
        (ValueError("\x1b[31m\udcff password=hunter2 " + "x" * 100_000), "exception"),
        (KeyboardInterrupt(), "interrupted"),
        (SystemExit(0), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_fails_the_claim(log, run, error, cause):
    with pytest.raises(type(error)), run.claim("d"):
        raise error
    [failed] = events(log, "claim.failed")
    assert failed.get("cause") == cause
    assert failed["reason"].startswith(type(error).__name__)
    assert len(failed["reason"]) <= 400
    assert "hunter2" not in json.dumps(failed)
    assert is_untouched(log)


def test_leaving_without_done_fails_the_claim(log, run):
    with run.claim("d"):
        pass
    assert is_untouched(log)


def test_a_missing_checkpoint_fails_the_claim(log, run):
    with pytest.raises(eventlog.BadInput), run.claim("d") as shard:
        shard.done("never-saved")
    assert is_untouched(log)


def _store_is_away(*_, **__):
    raise eventlog.StoreError("the store is away")


def test_a_bookkeeping_error_does_not_hide_the_exception(run, monkeypatch, caplog):
    monkeypatch.setattr(failing, "fail", _store_is_away)
    with pytest.raises(ZeroDivisionError), run.claim("d"):
        raise ZeroDivisionError
    assert "was not recorded: the store is away" in caplog.text


def test_a_shard_that_trained_is_not_freed_when_done_cannot_be_written(log, run, monkeypatch):
    monkeypatch.setattr(finishing, "done", _store_is_away)
    with pytest.raises(eventlog.StoreError), run.claim("d") as shard:
        shard.done("ckpt")
    assert shard.claim in log.state().claims


def test_a_lease_is_renewed(log, run):
    with run.claim("d", lease="0.2s") as shard:
        eventually(lambda: len(events(log, "claim.renewed")) >= 2)
        shard.done()
    assert consumed(log) == [0]


def test_claims_go_through_the_passes(log, run):
    seen = []
    for shard in run.claims("d", passes=2):
        seen.append((shard.pass_, shard.index))
        shard.done()
    assert seen == [(1, 0), (1, 1), (1, 2), (2, 0), (2, 1), (2, 2)]


def test_a_loop_that_breaks_or_forgets_done_frees_its_shard(log, run):
    for _ in run.claims("d"):
        break
    assert is_untouched(log)
    with pytest.raises(eventlog.Refused, match="d/0 was not finished"):
        list(run.claims("d"))
    assert is_untouched(log)


def test_a_plan_outlasts_an_exception(log, run):
    with pytest.raises(ZeroDivisionError), run.plan({"d": 2}) as plan:  # noqa: PT012
        plan.done("ckpt", shards={"d": [0]})
        raise ZeroDivisionError
    assert events(log, "run.failed")[0]["cause"] == "exception"
    again = run.plan({"d": 2})
    assert (again.claim, [file.shard for file in again]) == (plan.claim, [1])
    again.done("ckpt")
    assert consumed(log) == [0, 1]


def start(code, **variables):
    prelude = "import os, sys, time, eventlog\nlog = eventlog.open()\n"
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "EVLOG_RANK_TIMEOUT": "60s", **variables},
        stdout=subprocess.PIPE,
        text=True,
    )


def test_a_forked_worker_never_ends_the_claim(log, run):
    code = """
    with log.run("r").claim("d") as shard:
        if not os.fork():
            sys.exit(1)
        os.wait()
        shard.done()
    assert "torch" not in sys.modules
    """
    assert start(code).wait() == 0
    assert (consumed(log), events(log, "claim.failed")) == ([0], [])


SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}


@pytest.fixture(params=["srun", "siblings"])
def ranks(request, run, tmp_path):
    """Runs code as three ranks, of which only the first has a key. Returns what each printed."""

    def launch(code):
        shared, rank = (
            (SRUN, "SLURM_PROCID") if request.param == "srun" else ({"WORLD_SIZE": "3"}, "RANK")
        )
        code = f"rank = int(os.environ[{rank!r}]); run = log.run('r')\n{textwrap.dedent(code)}"
        keyless = {"EVLOG_HOME": str(tmp_path / "keyless")}
        started = [
            start(code, **shared, **{rank: str(n)}, **(keyless if n else {})) for n in (2, 1, 0)
        ]
        return [process.communicate()[0].strip() for process in reversed(started)]

    return launch


def test_ranks_get_the_same_shards_and_the_same_error(log, ranks):
    code = """
    for shard in run.claims("d"):
        run.checkpoint("ckpt", step=shard.index)
        print(shard.index, shard.done("ckpt").shards["d"], end=" ")
    try:
        run.claim("d")
    except eventlog.NotEnoughShards as error:
        print(error.hint)
    """
    assert ranks(code) == ["0 0 1 1 2 2 To start another, add --passes 2."] * 3
    assert (consumed(log), len(events(log, "shards.claimed"))) == ([0, 1, 2], 3)
    assert events(log, "run.started")[-1]["provenance"]["world_size"] == 3


def test_a_late_exception_on_another_rank_consumes_nothing(log, ranks):
    code = """
    try:
        with run.claim("d") as shard:
            if rank == 2:
                time.sleep(0.5)
                raise RuntimeError("CUDA out of memory")
            shard.done("ckpt")
    except Exception as error:
        print(type(error).__name__)
    """
    assert ranks(code) == ["Refused", "Refused", "RuntimeError"]
    [failed] = events(log, "claim.failed")
    assert (failed["cause"], failed["reason"][:7]) == ("out-of-memory", "rank 2:")
    assert is_untouched(log)


def test_nor_does_one_in_a_loop_with_no_block(log, ranks):
    code = """
    for shard in run.claims("d"):
        assert rank != 1
        shard.done("ckpt")
    """
    ranks(code)
    assert is_untouched(log)


def test_a_second_script_of_the_same_launch_gets_fresh_answers(ranks):
    code = "with run.claim('d') as shard: print(shard.index); shard.done()"
    assert (ranks(code), ranks(code)) == (["0"] * 3, ["1"] * 3)


def test_the_checkpoint_is_hashed_once_every_rank_has_written(log, ranks):
    code = """
    with run.claim("d") as shard:
        time.sleep(rank / 4)
        os.makedirs("parts", exist_ok=True)
        open(f"parts/{rank}.pt", "w").write("x")
        shard.done("parts")
    """
    ranks(code)
    assert list(events(log, "checkpoint.saved")[0]["files"]) == ["0.pt", "1.pt", "2.pt"]


@pytest.mark.parametrize("block", ["with run.claim('d') as shard", "if (shard := run.claim('d'))"])
def test_rank_0_alone_may_call_done_while_the_others_wait_for_it(log, ranks, block):
    code = f"""
    {block}:
        if rank == 0:
            shard.done("ckpt")
            open("barrier", "w")
        while not os.path.exists("barrier"):
            time.sleep(0.02)
    """
    ranks(code)
    assert consumed(log) == [0]


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"SLURM_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1", "SLURM_NTASKS": "4"}, ""),
        ({"RANK": "1"}, ""),
        ({**SRUN, "SLURM_PROCID": "1"}, "alone=True"),
    ],
)
def test_independent_processes_are_not_ranks(log, run, variables, options):
    code = f"with log.run('r', {options}).claim('d') as shard: shard.done()"
    assert [process.wait() for process in [start(code, **variables) for _ in "ab"]] == [0, 0]
    assert consumed(log) == [0, 1]


def test_a_rank_does_not_wait_for_ever(run):
    code = "try: log.run('r')\nexcept eventlog.EvlogError as error: print(error)"
    process = start(code, **SRUN, SLURM_PROCID="1", EVLOG_RANK_TIMEOUT="0.2s")
    assert "rank 0 did not make the same evlog call" in process.communicate()[0]
