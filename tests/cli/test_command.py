import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import eventlog
from eventlog.events import DatasetDeclared, Note
from tests.support import EVLOG
from tests.test_docs import commands


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    with subprocess.Popen([*EVLOG, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()


def test_version_and_suggestions(evlog):
    assert evlog("--version").out == f"evlog {eventlog.__version__}\n"
    assert "'status'" in evlog("stauts", status=2).err
    assert "evlog init" in evlog("status", status=2).err


def test_help_is_grouped_and_fits_eighty_columns(evlog, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for heading in ("Keep the log", "Train", "Audit", "Share a log"):
        assert heading in evlog("--help").out
    for name, _ in commands():
        out = evlog(f"{name} --help").out
        assert max(map(len, out.splitlines())) <= 80
        assert "Example" in out


def test_completion(evlog):
    environment = {"_EVLOG_COMPLETE": "complete_bash", "COMP_WORDS": "evlog re", "COMP_CWORD": "1"}
    assert set(evlog.process("", env=environment).out.split()) == {
        "replay",
        "report",
        "reset",
        "restore",
    }


def test_colour_is_only_for_a_terminal_that_wants_it(log, evlog):
    log.append(Note("a long line " * 20))
    assert "\x1b[" in on_a_terminal("log")
    plain = on_a_terminal("log", NO_COLOR="1")
    assert "\x1b" not in plain + evlog.process("log").out
    assert max(map(len, plain.splitlines())) <= 80


def test_the_log_is_found_from_below_or_named_in_any_of_three_ways(
    log, evlog, workspace, monkeypatch
):
    (workspace / "deep/er").mkdir(parents=True)
    monkeypatch.chdir(workspace / "deep/er")
    evlog("append note text=below")
    monkeypatch.chdir(workspace.parent)
    evlog("--log workspace append note text=before")
    evlog("append note text=after --log workspace/.evlog/log.db")
    monkeypatch.setenv("EVLOG_LOG", str(workspace))
    evlog("append note text=environment")
    assert log.verify().size == 5


def test_events_from_standard_input_are_one_commit(log, evlog):
    declared = {"type": "dataset.declared", "data": {"dataset": "d", "shards": "6"}}
    ready = {"type": "shards.ready", "data": {"dataset": "d", "shards": ["0", 1.0]}}
    text = "\r\n\r\n".join(map(json.dumps, (declared, ready)))
    assert (
        "line 4: not valid JSON"
        in evlog.process("append -", input=f"{text}\n{{".encode(), status=2).err
    )
    evlog.process("append -", input=text.encode("utf-16"))
    assert (log.verify().commits, log.state().datasets["d"].ready) == (2, [0, 1])


def test_a_plain_append_loads_nothing_heavy(log):
    command = [sys.executable, "-X", "importtime", *EVLOG[1:], "append", "note", "text=x"]
    trace = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in trace.splitlines()}
    assert "eventlog.log.core" in loaded
    assert not loaded & {"typer", "rich", "sqlite_utils", "pandas", "torch", "psutil", "jinja2"}


@pytest.mark.parametrize("shown", ["status", "why", "audit", "report"])
def test_a_notebook_shows_users_text_as_text(log, shown):
    log.append(DatasetDeclared("<b>d", 2))
    log.reset("<b>d", 0, "<script>alert(1)</script>")
    html = getattr(log, shown)(*["<b>d"] * (shown == "why"))._repr_html_()
    assert "lt;b" in html
    assert "<script>alert" not in html
