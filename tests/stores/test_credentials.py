"""Passwords reach their server, and nowhere else."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.servers import SECRET

VARIABLES = {"git-http": "EVLOG_GIT_TOKEN", "postgres": "PGPASSWORD", "s3": "AWS_SECRET_ACCESS_KEY"}


def with_password(url, password):
    return url.replace("evlog@", "").replace("://", f"://evlog:{password}@")


def files_holding(text, *folders):
    paths = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in paths if text.encode() in path.read_bytes()]


@pytest.mark.parametrize("store_kind", ["git-http", "postgres"])
def test_a_password_in_the_url_is_used_but_not_saved(
    store_url, store_kind, evlog, monkeypatch, home, workspace
):
    variable = VARIABLES[store_kind]
    monkeypatch.delenv(variable)
    started = evlog.process("init", with_password(store_url, SECRET))
    assert variable in started.err
    assert SECRET not in started.out + started.err
    assert variable in evlog.process("status", status=4).err
    evlog("append x.test a=1 --log", with_password(store_url, SECRET))
    monkeypatch.setenv(variable, SECRET)
    assert SECRET not in evlog("export").out
    assert files_holding(SECRET, home, workspace) == []


@pytest.mark.parametrize("store_kind", VARIABLES)
def test_a_wrong_password_is_not_retried_or_repeated(store_url, store_kind, evlog, monkeypatch):
    monkeypatch.setenv("EVLOG_RETRY_SECONDS", "never read, unless there is a retry")
    monkeypatch.setenv(VARIABLES[store_kind], "hunter2hunter2")
    result = evlog("init", store_url, status=4)
    assert VARIABLES[store_kind] in result.err
    assert "hunter2" not in result.err


@pytest.mark.parametrize("store_kind", VARIABLES)
@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2@x", "x/hunter2", "x?y#hunter2", "%zzhunter2"]
)
def test_a_wrong_password_in_the_url_is_not_repeated(store_url, store_kind, evlog, password):
    result = evlog("status --log", with_password(store_url, password), status=None)
    assert result.status == (2 if store_kind == "s3" else 4)
    assert "hunter2" not in result.out + result.err


@pytest.mark.parametrize("start", ["postgresql+psycopg", "https", " mysql"])
def test_a_url_of_no_store_is_not_taken_for_a_path(evlog, start):
    for command in ("init", "status --log"):
        assert "hunter2" not in evlog(command, f"{start}://a:hunter2@127.0.0.1:1/b", status=2).err
    assert not os.listdir()


def test_git_is_given_no_secret_as_an_argument_and_saves_none(
    server_for, evlog, tmp_path, monkeypatch
):
    url = with_password(server_for("git-http").new_url(), SECRET)
    spy, calls, saved = tmp_path / "bin" / "git", tmp_path / "calls", tmp_path / "saved"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$* $EVLOG_KEY" >> {calls}\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    (tmp_path / "config").write_text(f"[credential]\nhelper = store --file {saved}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", f"{spy.parent}:{os.environ['PATH']}")
    evlog("init", url)
    assert " push " in calls.read_text()
    assert files_holding(SECRET, tmp_path) == files_holding("PRIVATE+KEY", tmp_path) == []


@pytest.mark.parametrize(
    ("url", "package", "extra"),
    [("s3://bucket/log", "botocore", "s3"), ("postgresql://127.0.0.1:1/db", "psycopg", "postgres")],
)
def test_a_missing_extra_names_its_command(evlog, monkeypatch, url, package, extra):
    monkeypatch.delitem(sys.modules, f"eventlog.stores.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    assert f'pip install ".[{extra}]"' in evlog("init", url, status=4).err
