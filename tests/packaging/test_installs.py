"""Each way to install, in a new environment outside the checkout, runs the whole tutorial."""

import glob
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT, SHARED


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_at_hand(minors):
    """The first of these versions that runs, from PATH or from pyenv."""
    for minor in minors:
        in_pyenv = glob.glob(os.path.expanduser(f"~/.pyenv/versions/3.{minor}.*/bin/python"))
        for python in filter(None, [*in_pyenv, shutil.which(f"python3.{minor}")]):
            if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
                return python
    return sys.executable


PYTHONS = {"oldest": python_at_hand([11]), "newest": python_at_hand(range(20, 10, -1))}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The files that git knows, as they stand, in a repository of their own, and built."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ("git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org")
    run(*git, "init"), run(*git, "add", "-A"), run(*git, "commit", "-m", "source")
    run(sys.executable, "-m", "build", folder)
    [wheel], [sdist] = folder.glob("dist/*.whl"), folder.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+file://{folder}"}


def install(folder, python, *requirements):
    run(python, "-m", "venv", folder)
    run(folder / "bin/pip", "install", *requirements)
    return folder / "bin"


def run_tutorial(programs, folder):
    run(programs / "python", ROOT / "docs/examples/demo.py", ROOT / "docs/tutorial.md", folder)
    assert (folder / "release/report.html").exists()


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_runs_the_main_job(sources, workspace, tmp_path, kind, python):
    programs = install(tmp_path / "venv", PYTHONS[python], sources[kind])
    package = Path(
        run(programs / "python", "-c", "import eventlog; print(eventlog.__path__[0])").strip()
    )
    assert package.is_relative_to(tmp_path / "venv")
    assert (package / "py.typed").exists()
    assert (package / "migrations/0001_commits.py").exists()
    run_tutorial(programs, tmp_path / "demo")
    for url, extra in (
        ("s3://bucket/log?endpoint=http://127.0.0.1:1", "s3"),
        ("postgresql://127.0.0.1:1/db", "postgres"),
    ):
        refusal = subprocess.run(
            [programs / "evlog", "status", "--log", url], capture_output=True, text=True
        )
        assert f'pip install ".[{extra}]"' in refusal.stderr
    if (real := SHARED / "real").exists():
        for words in (
            ["init"],
            ["import", real / "khmer_history.txt"],
            ["import", real / "training_usage.json"],
            ["replay"],
        ):
            run(programs / "evlog", *words)
        assert (workspace / "training_usage.json").read_bytes() == (
            real / "training_usage.json"
        ).read_bytes()


def test_the_lowest_declared_versions_pass_the_core_tests(sources, workspace, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        each for name in ("s3", "postgres") for each in project["optional-dependencies"][name]
    ]
    lowest = [requirement.replace(">=", "==") for requirement in project["dependencies"] + extras]
    programs = install(
        tmp_path / "venv", PYTHONS["oldest"], sources["wheel"], *lowest, "pytest", "hypothesis"
    )
    run_tutorial(programs, tmp_path / "demo")
    suites = [
        "cli",
        "events",
        "importers",
        "log",
        "projections",
        "state/test_rules.py",
        "stores/test_contract.py",
    ]
    run(programs / "pytest", "-x", *(f"tests/{suite}" for suite in suites), cwd=ROOT)
