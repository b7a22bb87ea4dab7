"""The manual's commands run, and it leaves nothing out."""

import re
import subprocess
import sys

import pytest
import typer.main

import eventlog
from eventlog.cli.app import app
from eventlog.events import TYPES
from eventlog.log.core import LogCore
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / name).read_text("utf-8")


def blocks(name, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page(name))


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command


def run_page(name, folder):
    demo = [sys.executable, ROOT / "docs/examples/demo.py", ROOT / name, folder]
    done = subprocess.run(demo, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_tutorial_prints_what_it_shows(tmp_path):
    output, position = run_page("docs/tutorial.md", tmp_path / "demo"), 0
    for line in "".join(blocks("docs/tutorial.md", "console")).splitlines():
        found = re.compile(".*".join(map(re.escape, line.split("…")))).search(output, position)
        assert found, line
        position = found.start()
    assert "clips" in (tmp_path / "demo/release/report.html").read_text("utf-8")


def test_the_readmes_commands_and_code_run(tmp_path, monkeypatch):
    run_page("README.md", tmp_path / "demo")
    monkeypatch.chdir(tmp_path / "demo/project")
    monkeypatch.setenv("EVLOG_HOME", str(tmp_path / "demo/home"))
    exec(blocks("README.md", "python")[0], {"train": print})
    assert eventlog.open().state().datasets["speech"].consumed == {"v2": [2]}


def test_the_python_pages_example_runs(workspace):
    exec(blocks("docs/python.md", "python")[0], {})
    assert eventlog.open("workspace").state().runs["v5"].step == 100


@pytest.mark.parametrize(("name", "command"), list(commands()), ids=lambda each: str(each)[:12])
def test_each_command_and_option_is_documented_and_has_an_example(name, command):
    reference = page("docs/commands.md")
    assert re.search(rf"`{name}\b", reference)
    assert f"evlog {name}" in command.epilog
    for option in (word for param in command.params for word in param.opts if word[:2] == "--"):
        assert option in reference


def test_every_command_that_is_shown_exists_with_its_options():
    known = dict(commands())
    texts = [each.read_text("utf-8") for each in [*PAGES, *ROOT.glob("eventlog/**/*.py")]]
    pattern = rf"\bevlog ({'|'.join(known)})\b((?:(?! -- |evlog )[^\n`|;])*)"
    for name, rest in (found for text in texts for found in re.findall(pattern, text)):
        options = {word for param in known[name].params for word in param.opts} | {"--help"}
        assert set(re.findall(r"(?<= )--[a-z][a-z-]+", rest)) <= options, (name, rest)


@pytest.mark.parametrize("name", TYPES)
def test_each_event_type_is_documented_with_its_fields(name):
    [fields] = re.findall(rf"(?m)^\| `{name}` \|([^|]*)", page("docs/events.md"))
    assert re.findall(r"\w+", fields) == [f for f in TYPES[name].__struct_fields__ if f != "meta"]


def test_each_public_call_is_documented():
    calls = {*dir(eventlog.Log)} - {*dir(LogCore)} | {n for n in eventlog.__all__ if n[0].islower()}
    assert [name for name in calls if f"`{name}(" not in page("docs/python.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [
            h.lower().replace(",", "").replace(" ", "-") for h in headings
        ]
    assert path.name == "README.md" or f"docs/{path.name}" in page("README.md")
