"""What the command is given, and what is refused before it starts."""

import json
import sys
from pathlib import Path

import pytest

import eventlog
from eventlog.host import keystore
from eventlog.wrapper.commands import world_size_of
from tests.wrapper.scripts import consumed, events, is_untouched

DUMP = "write('seen', json.dumps([sys.argv[1:], dict(os.environ)])); save()"


def seen():
    return json.loads(Path("seen").read_text())


def test_only_the_placeholders_are_filled(log, wrap):
    shard = Path("a {shard} $(x); *.bin")
    shard.write_text("data")
    log.add("web", shard)
    kept = ["${path}", '{"a": {"b": 1}}', "{}", "{shards}", "x={a,b}", "--all", "--", ""]
    wrap(DUMP, "web --checkpoint ckpt", "+data={path}", "{run}/{dataset}-{shard:05}.{shard}", *kept)
    words, environment = seen()
    assert words == [f"+data={shard.resolve()}", "r/web-00000.0", *kept]
    assert (environment["EVLOG_RUN"], environment["EVLOG_SHARD"]) == ("r", "0")
    assert environment["EVLOG_PATH"] == str(shard.resolve())


def test_the_checkpoint_can_be_named_for_the_shard(log, wrap):
    wrap("save(sys.argv[1])", "d --all --checkpoint {run}-{shard}.pt", "{checkpoint}")
    assert [each["path"] for each in events(log, "checkpoint.saved")] == [
        "r-0.pt",
        "r-1.pt",
        "r-2.pt",
    ]


def test_the_key_stays_with_the_wrapper(wrap, monkeypatch):
    secret = keystore.default_key().reveal()
    for name, value in {"EVLOG_KEY": secret, "COPY": secret, "EVLOG_KEY_PASSPHRASE": "x"}.items():
        monkeypatch.setenv(name, value)
    wrap(DUMP)
    assert not {"EVLOG_KEY", "COPY", "EVLOG_KEY_PASSPHRASE"} & {*seen()[1]}


def test_the_launch_is_recorded_as_typed_and_masked(log, wrap):
    Path("train.yaml").write_text("lr: 1")
    options = "d --checkpoint ckpt --all --seed 7 --config train.yaml"
    wrap("save()", options, "{shard}", "--password", "hunter2")
    [started] = events(log, "run.started")
    assert started["provenance"]["command"][-3:] == ["{shard}", "--password", "***"]
    assert (started["provenance"]["seed"], started["provenance"]["config_path"]) == (
        7,
        "train.yaml",
    )


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("torchrun --nproc-per-node 4 t.py", 4),
        ("srun /env/bin/torchrun --nnodes=2 --nproc_per_node=8 t.py", 16),
        ("python -m torch.distributed.run t.py", 1),
        ("accelerate launch --num_processes 3 t.py", 3),
        ("torchrun --nproc-per-node gpu t.py", None),
        ("torchrun --nnodes 1:4 --nproc-per-node 2 t.py", None),
        ("python t.py --nnodes 2", None),
    ],
)
def test_world_size(line, size):
    assert world_size_of(line.split()) == size


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("d -- true", "--checkpoint PATH or --trust-exit-status"),
        ("d --checkpoint c --trust-exit-status -- true", "not both"),
        ("d --checkpoint s3://bucket/c -- true", "not a path on this machine"),
        ("d --checkpoint c", "no command"),
        ("--checkpoint c", "DATASET or --plan"),
        ("--checkpoint c -- cat train.py", "not a dataset"),
        ("d --plan --checkpoint c -- true", "not both"),
        ("d --checkpoint c -- no-such-program", "no program"),
        ("d --checkpoint c -- 'python train.py'", "No shell"),
        ("d --checkpoint c -- cat {path}", "no known location"),
        ("d --trust-exit-status -- cat {checkpoint}", "needs --checkpoint"),
        ("d --checkpoint c --stall soon -- true", "length of time"),
        ("d --checkpoint c --max-attempts 0 -- true", "1 or more"),
        ("d --checkpoint c --upload no-such-program -- true", "no program"),
        ("d --checkpoint c --upload 'true && true' -- true", "No shell"),
        ('d --checkpoint c --upload "cp \'a" -- true', "cannot be split"),
        ("d --checkpoint c --config missing.yaml -- true", "missing.yaml"),
        ("--plan --checkpoint c -- echo {shard}", "Use {plan}"),
        ("--plan --all --checkpoint c -- true", "does not go with --plan"),
    ],
)
def test_bad_input_writes_nothing(log, evlog, line, message):
    log.start("r")
    size = log.state().size
    assert message in evlog(f"run --run r {line}", status=2).err
    assert log.state().size == size


def test_a_program_that_cannot_start_leaves_the_shard_free(log, evlog):
    Path("train").write_text("no interpreter line")
    Path("train").chmod(0o755)
    assert "cannot be run" in evlog("run d --run r --checkpoint c -- ./train", status=2).err
    assert is_untouched(log)


def test_a_shard_without_a_location_is_left_free(log, wrap):
    Path("one.bin").write_text("data")
    log.add("d", "one.bin", shard=1, ready=False)
    log.append({"type": "shards.ready", "data": {"dataset": "d", "shards": [0, 1]}})
    assert "d/0 has no known location" in wrap("save()", "d --checkpoint c", "{path}", status=2).err
    assert is_untouched(log)


def test_the_public_call(log):
    wrapped = log.wrap([sys.executable, "-c", ""], run="r", dataset="d", trust_exit_status=True)
    assert (wrapped.status, wrapped.attempts[0].shards, consumed(log)) == (0, {"d": [0]}, [0])
    with pytest.raises(eventlog.BadInput):
        log.wrap(["true"], run="r", dataset="d")
