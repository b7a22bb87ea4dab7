"""Output, signals, leases, and what becomes of the command's processes."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from eventlog.wrapper.output import Transcript
from tests.wrapper.scripts import consumed, events, eventually, is_untouched

WORKER = """
deaf = "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(300)"
worker = subprocess.Popen([sys.executable, "-c", deaf], start_new_session=True)
print(os.getpid(), worker.pid)
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pids_from(process):
    return [int(word) for word in process.stdout.readline().split()]


def test_output_passes_live_unchanged_and_apart(spawn):
    code = r"print('first'); wait_for('go'); os.write(1, b'a\rb\xff'); os.write(2, b'c\r'); save()"
    process = spawn(code)
    assert process.stdout.readline() == b"first\n"
    Path("go").touch()
    out, err = process.communicate()
    assert (out, process.returncode) == (b"a\rb\xff", 0)
    assert err.startswith(b"c\revlog: d/0 consumed")


def test_json_has_stdout_to_itself(spawn):
    out, err = spawn("print('noise'); save()", "d --checkpoint ckpt --json").communicate()
    assert json.loads(out)["status"] == 0
    assert b"noise" in err


def test_a_terminal_stays_a_terminal(spawn):
    screen, terminal = os.openpty()
    code = "print(os.isatty(1), os.isatty(2)); save()"
    assert spawn(code, stdout=terminal).wait() == 0
    assert os.read(screen, 100) == b"True False\r\n"


@pytest.mark.parametrize("trouble", ["closed pipe", "full disk"])
def test_trouble_with_our_output_does_not_reach_the_trainer(log, spawn, trouble):
    if trouble == "closed pipe":
        reader, stream = os.pipe()
        os.close(reader)
    elif os.path.exists("/dev/full"):
        stream = os.open("/dev/full", os.O_WRONLY)
    else:
        pytest.skip("there is no /dev/full")
    code = "print('x' * 1_000_000); save()"
    assert spawn(code, "d --checkpoint ckpt --all", stdout=stream, stderr=stream).wait() == 0
    assert consumed(log) == [0, 1, 2]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_transcript_on_a_full_disk_still_diagnoses():
    transcript = Transcript("/dev/full")
    transcript.add(b"RuntimeError: CUDA out of memory\n")
    assert transcript.evidence(None).lines == ["RuntimeError: CUDA out of memory"]


def test_a_stall_ends_the_whole_tree(log, spawn):
    process = spawn(WORKER + "time.sleep(300)", "d --checkpoint ckpt --stall 2s")
    pids = pids_from(process)
    assert process.wait() == 1
    assert not any(map(is_alive, pids))
    assert events(log, "claim.failed")[0]["cause"] == "stalled"
    assert is_untouched(log)


def test_a_command_that_keeps_printing_has_not_stalled(log, wrap):
    wrap(
        "[(os.write(2, b'.'), time.sleep(0.1)) for _ in range(30)]; save()",
        "d --checkpoint ckpt --stall 2s",
    )
    assert consumed(log) == [0]


def test_stragglers_are_ended(log, spawn):
    process = spawn("save(); print(subprocess.Popen(['sleep', '300'], start_new_session=True).pid)")
    [pid] = pids_from(process)
    assert (process.wait(), is_alive(pid), consumed(log)) == (0, False, [0])


def test_weights_that_a_straggler_was_still_writing_prove_nothing(log, wrap):
    writer = "while :; do echo x >> ckpt/model.pt; sleep 0.1; done"
    code = f"save(); subprocess.Popen({writer!r}, shell=True)"
    assert wrap(code, status=1).json["attempts"][0]["outcome"] == "unknown"


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"])
def test_a_signal_to_the_wrappers_group_arrives_once(log, spawn, name):
    code = f"signal.signal(signal.{name}, lambda *_: print('got'))\n"
    code += "print('up'); wait_for('go'); save()"
    number = getattr(signal, name)
    default = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
    process = spawn(code, start_new_session=True, **default)
    assert process.stdout.readline() == b"up\n"
    os.killpg(process.pid, number)
    assert process.stdout.readline() == b"got\n"
    Path("go").touch()
    assert process.communicate()[0] == b""
    if name.startswith("SIGUSR"):
        assert (process.returncode, consumed(log)) == (0, [0])
    else:  # it saved and exited 0, but only because it was told to stop
        assert (process.returncode, consumed(log)) == (128 + number, [])
        assert events(log, "run.failed")[0]["cause"] == "interrupted"


def test_a_stopped_command_frees_its_shard(log, spawn):
    process = spawn("print('up'); time.sleep(300)", "d --checkpoint ckpt --all")
    process.stdout.readline()
    process.terminate()
    assert process.wait() == 143
    assert is_untouched(log)


def test_suspending_the_wrapper_suspends_the_command(spawn):
    process = spawn("print(os.getpid()); wait_for('go'); save()")
    both = [psutil.Process(pid) for pid in (process.pid, *pids_from(process))]
    process.send_signal(signal.SIGTSTP)
    eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in both))
    Path("go").touch()
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0


def test_the_trainer_dies_with_a_killed_wrapper(log, spawn):
    process = spawn(WORKER + "time.sleep(300)", start_new_session=True)
    pids = pids_from(process)
    os.killpg(process.pid, signal.SIGKILL)
    eventually(lambda: not any(map(is_alive, pids)))
    assert log.claim("r", "d").shard == 0


def test_a_trainer_that_outlives_wrapper_and_watchdog_keeps_its_claim(log, spawn):
    process = spawn("print(os.getpid()); wait_for('go')")
    [trainer] = pids_from(process)
    try:
        [watchdog] = [
            each for each in psutil.Process(process.pid).children() if each.pid != trainer
        ]
        watchdog.kill()
        process.kill()
        process.wait()
        assert log.claim("r", "d").shard == 1
    finally:
        Path("go").touch()
    eventually(lambda: not is_alive(trainer))
    assert log.claim("r", "d").shard == 0


def test_the_lease_is_renewed_during_the_upload_too(log, spawn):
    upload = "sh -c 'touch uploading; until [ -e go ]; do sleep 0.05; done'"
    process = spawn("save()", f'd --checkpoint ckpt --lease 1s --upload "{upload}"')
    eventually(Path("uploading").exists)
    before = len(events(log, "claim.renewed"))
    eventually(lambda: len(events(log, "claim.renewed")) >= before + 2)
    Path("go").touch()
    assert (process.wait(), consumed(log)) == (0, [0])


def test_stdin_reaches_the_command(spawn):
    process = spawn("print(input()); save()", stdin=subprocess.PIPE)
    assert process.communicate(b"hello\n")[0] == b"hello\n"
