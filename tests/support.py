"""What tests in several folders share."""

import contextlib
import io
import json
import logging
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
EVLOG = [sys.executable, "-m", "eventlog"]

IS_LONG = os.environ.get("EVLOG_TEST_LEVEL") == "long"
"""Set by `make test-long`: try many more cases."""


def shared(relative):
    """A file or folder of the users' own, or of public vectors, read in place."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not here")
    return path


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """`evlog("append note", "text=a b")`: the first argument is split as a shell would."""

    def __call__(self, line, *words, status=0):
        from eventlog.cli import run

        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        handler = logging.StreamHandler(err)
        logging.getLogger("eventlog").addHandler(handler)
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                code = run([*shlex.split(line), *map(str, words)])
        finally:
            logging.getLogger("eventlog").removeHandler(handler)
        return _checked(code, out.buffer.getvalue(), err.buffer.getvalue(), status)

    def process(self, line, *words, status=0, env=None, **options):
        """The same in a process of its own. `status=None` accepts any."""
        done = subprocess.run(
            [*EVLOG, *shlex.split(line), *map(str, words)],
            capture_output=True,
            env={**os.environ, **(env or {})},
            timeout=options.pop("timeout", 120),
            **options,
        )
        return _checked(done.returncode, done.stdout, done.stderr, status)


def _checked(code, out, err, status):
    result = Result(code, out.decode(errors="replace"), err.decode(errors="replace"))
    assert status is None or code == status, result
    return result
