"""A log with a dataset of three shards, and ways to wrap a few lines of Python."""

import os
import shlex
import subprocess
import sys

import pytest

from eventlog.events import DatasetDeclared
from tests.support import EVLOG
from tests.wrapper.scripts import PRELUDE


@pytest.fixture(autouse=True)
def dataset(log):
    log.append(DatasetDeclared(dataset="d", shards=3))


@pytest.fixture
def wrap(evlog):
    """Runs `evlog run --json` on some code in this process, and returns the result."""

    def run(code, options="d --checkpoint ckpt", *words, status=0):
        line = f"run --run r --json {options} --"
        return evlog(line, sys.executable, "-c", PRELUDE + code, *words, status=status)

    return run


@pytest.fixture
def spawn():
    """Starts `evlog run` on some code, as a process of its own."""
    started = []

    def start(code, options="d --checkpoint ckpt", **streams):
        words = [*EVLOG, "run", "--run", "r", *shlex.split(options), "--"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        environment = {k: v for k, v in os.environ.items() if k != "PYTHONUNBUFFERED"}
        command = [*words, sys.executable, "-c", PRELUDE + code]
        started.append(subprocess.Popen(command, env=environment, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
