"""Every test gets its own user home, and none sees the developer's settings."""

import os

import pytest

import eventlog
from tests.support import Cli

pytest_plugins = ["tests.servers"]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("EVLOG_", "SLURM_", "HF_TOKEN")) and name != "EVLOG_TEST_LEVEL":
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("EVLOG_HOME", str(folder))
    return folder


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder, which `log` makes a workspace."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def log(workspace):
    with eventlog.init(workspace) as opened:
        yield opened


@pytest.fixture
def evlog(workspace):
    """Runs the command in this process. See `Cli`."""
    return Cli()
