"""What the wrapped scripts start with, and what tests ask of the log afterwards."""

import json
import time

PRELUDE = """
import json, os, signal, subprocess, sys, time
def write(path, text):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w") as file:
        file.write(text)
def save(path="ckpt/model.pt"):
    write(path, os.urandom(8).hex())
def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.02)
"""


def consumed(log, run="r"):
    return list(log.state().datasets["d"].consumed.get(run, []))


def events(log, kind):
    return [json.loads(entry.line)["data"] for entry in log.events(type=kind)]


def is_untouched(log):
    """No shard of `d` is consumed or held, and the cursor has not moved."""
    state = log.state()
    return not (state.claims or state.datasets["d"].consumed or state.datasets["d"].cursor)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
