"""When a shard is consumed, freed, or left open."""

import json
import shlex
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from tests.wrapper.scripts import consumed, events, is_untouched

PYTHON = shlex.quote(sys.executable)


def test_new_weights_and_exit_0_consume_the_shard(log, wrap):
    [attempt] = wrap("print('step 40/40 loss 1.5'); save()").json["attempts"]
    assert (attempt["outcome"], attempt["shards"]) == ("consumed", {"d": [0]})
    assert (consumed(log), log.state().datasets["d"].cursor) == ([0], 1)
    [saved] = events(log, "checkpoint.saved")
    assert saved["step"] == 40
    assert saved["files"] == {"model.pt": sha256(Path("ckpt/model.pt").read_bytes()).hexdigest()}


@pytest.mark.parametrize(
    "code",
    [
        "pass",
        "os.utime('ckpt/model.pt')",
        "write('ckpt/model.pt', 'old')",
        "write('ckpt/copy.pt', 'old')",
        "write('ckpt/new.pt', '')",
        "save('ckpt/train.log'); save('ckpt/runs/events.out.tfevents.1.host')",
        "save('ckpt/model.pt.tmp'); save('ckpt/tmp-checkpoint-5/model.safetensors')",
        "save('ckpt/config.json'); save('ckpt/training_args.bin'); save('ckpt/hparams.yaml')",
        "save('ckpt/trainer_state.json')",
    ],
)
def test_exit_0_without_new_weights_frees_the_shard(log, wrap, code):
    Path("ckpt").mkdir()
    Path("ckpt/model.pt").write_text("old")
    assert "exited 0, but ckpt" in wrap(code, status=1).err
    assert is_untouched(log)


@pytest.mark.parametrize("code", ["pass", "os.mkdir('ckpt')", "write('ckpt', '')"])
def test_a_missing_or_empty_checkpoint_frees_the_shard(log, wrap, code):
    wrap(code, status=1)
    assert is_untouched(log)


@pytest.mark.parametrize("name", ["ckpt", "ckpt/state.json", "ckpt/logs/version_0/last.ckpt"])
def test_new_bytes_count_whatever_their_size_and_time(log, wrap, name):
    wrap(
        f"write({name!r}, os.environ['EVLOG_SHARD']); os.utime({name!r}, (1, 1))",
        "d --checkpoint ckpt --all",
    )
    assert consumed(log) == [0, 1, 2]


def test_a_failure_keeps_its_cause_status_and_masked_evidence(log, wrap):
    token = "hf_" + "a" * 34
    code = f"print('with {token}'); raise MemoryError('CUDA out of memory. token={token}')"
    [attempt] = wrap(code, status=1).json["attempts"]
    [failed] = events(log, "claim.failed")
    assert (failed["cause"], failed["exit_status"]) == ("out-of-memory", 1)
    output = Path(failed["evidence"]["file"])
    assert output.samefile(attempt["output"])
    assert output.stat().st_mode & 0o777 == 0o600
    assert sha256(output.read_bytes()).hexdigest() == failed["evidence"]["sha256"]
    assert token in output.read_text()
    assert not any(token.encode() in entry.line for entry in log.events())
    assert is_untouched(log)


@pytest.mark.parametrize(
    ("code", "status"), [("sys.exit(42)", 42), ("os.kill(os.getpid(), 9)", 137)]
)
def test_the_status_is_the_commands_own(log, wrap, code, status):
    wrap(f"print('step 5/5 loss 1.0'); {code}", status=status)
    assert events(log, "claim.failed")[0]["cause"] == "unknown"


@pytest.mark.parametrize(("choice", "expected"), [("done_command", [0]), ("fail_command", [])])
def test_failing_after_a_save_leaves_the_choice_to_the_user(log, wrap, evlog, choice, expected):
    result = wrap("save(); sys.exit(7)", status=7)
    [attempt] = result.json["attempts"]
    assert log.state().claims[attempt["claim"]].outcome_unknown
    assert consumed(log) == []
    assert attempt[choice] in result.err
    evlog(attempt[choice].removeprefix("evlog "))
    assert (consumed(log), log.state().claims) == (expected, {})


def test_destroying_the_old_weights_leaves_the_claim_open(log, wrap):
    Path("ckpt").write_text("old")
    assert wrap("write('ckpt', '')", status=1).json["attempts"][0]["outcome"] == "unknown"


def test_the_upload_must_succeed_too(log, wrap):
    failing = shlex.quote(f"{PYTHON} -c 'raise SystemExit(9)'")
    [attempt] = wrap("save()", f"d --checkpoint ckpt --upload {failing}", status=9).json["attempts"]
    assert (attempt["outcome"], consumed(log)) == ("unknown", [])
    log.fail(attempt["claim"], "upload")
    wrap("save()", "d --checkpoint ckpt --upload 'mv {checkpoint} \"far away-{shard:03}\"'")
    assert Path("far away-000/model.pt").exists()
    assert consumed(log) == [0]


def test_a_failed_command_is_not_uploaded(wrap):
    wrap("pass", "d --checkpoint ckpt --upload 'touch uploaded'", status=1)
    assert not Path("uploaded").exists()


def test_trusting_the_exit_status_is_on_record(log, wrap):
    wrap("pass", "d --trust-exit-status")
    assert events(log, "shards.consumed")[0]["exit_status_only"]
    assert events(log, "checkpoint.saved") == []


def test_all_stops_at_the_first_failure_and_goes_on_from_there(log, wrap):
    options = "d --checkpoint ckpt --all"
    wrap("sys.exit(3) if sys.argv[1] == '1' else save()", options, "{shard}", status=3)
    assert consumed(log) == [0]
    assert "is complete" in wrap("save()", options).json["stopped"]
    assert consumed(log) == [0, 1, 2]
    wrap("save()", options, status=5)


def test_all_says_what_others_still_hold(log, wrap):
    log.claim("other", "d")
    assert "1 claimed" in wrap("save()", "d --checkpoint ckpt --all").err
    wrap("save()", "d --checkpoint ckpt --all", status=6)


def test_max_attempts_quarantines(log, wrap):
    for _ in range(2):
        result = wrap("sys.exit(1)", "d --checkpoint ckpt --max-attempts 2", status=1)
    assert result.json["attempts"][0]["quarantined"] == {"d": [0]}
    wrap("save()")
    assert consumed(log) == [1]


def test_older_weights_are_refused_until_the_run_resumes_from_them(log, wrap):
    [first] = wrap("write('ckpt', 'one')").json["attempts"]
    wrap("write('ckpt', 'two')")
    Path("ckpt").write_text("one")
    size = log.state().size
    assert f"evlog rollback '{first['checkpoint']}'" in wrap("save('ckpt')", status=3).err
    assert log.state().size == size
    again = wrap("save('ckpt')", f"d --checkpoint ckpt --resume {first['checkpoint']}")
    assert again.json["attempts"][0]["shards"] == {"d": [1]}


def test_a_plan_is_streamed_and_survives_a_crash(log, wrap):
    plan = log.plan("r", {"d": 2}).claim
    options = "--plan --checkpoint ckpt"
    [attempt] = wrap("save(); sys.exit(1)", options, status=1).json["attempts"]
    assert attempt["kept"] == {"d": [0, 1]}
    assert attempt["done_command"].startswith(f"evlog done {plan} ")
    assert log.claim("other", "d").shard == 2
    wrap("write('seen', open(sys.argv[1]).read()); save()", options, "{plan}")
    seen = json.loads(Path("seen").read_text())
    assert (seen["run"], seen["shards"]) == ("r", {"d": [0, 1]})
    assert seen["files"][1] == {"dataset": "d", "shard": 1, "path": None, "sha256": None}
    assert consumed(log) == [0, 1]


def test_a_claim_that_was_ended_meanwhile_consumes_nothing(log, wrap):
    code = "import eventlog; eventlog.open().fail(os.environ['EVLOG_CLAIM'], 'by hand'); save()"
    assert "late finish" in wrap(code, status=3).err
    assert is_untouched(log)
