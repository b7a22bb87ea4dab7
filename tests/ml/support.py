"""Starting the scripts in `jobs`, and checking what they saved."""

import subprocess
from pathlib import Path

from eventlog.host.hashing import hash_weights
from tests.wrapper.scripts import events

JOBS = Path(__file__).parent / "jobs"


def launch(*words, succeeds=True):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=300)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def checkpoints(log):
    """Each one's step, once it is checked that those still on disk were recorded whole."""
    saved = events(log, "checkpoint.saved")
    newest = {each["path"]: each["digest"] for each in saved if Path(each["path"]).exists()}
    assert newest
    assert newest == {path: hash_weights(path)[0] for path in newest}
    return [each["step"] for each in saved]
