import json
import os
import subprocess

import pytest

from eventlog.events import DatasetDeclared
from tests.support import ROOT

LINES = (ROOT / "docs/examples/history.txt").read_text().splitlines()


@pytest.fixture
def load(log, evlog, tmp_path):
    def load(lines, options="", status=0, encoding="utf-8", name="my history.txt"):
        text = lines if isinstance(lines, str) else "\n".join(lines)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return evlog(f"import {options}", tmp_path / name, status=status)

    return load


def assert_is_the_example(log, name="speech"):
    [(found, speech)] = log.state().datasets.items()
    assert (found, speech.shards, speech.cursor, speech.pass_) == (name, 4, 2, 1)
    assert (speech.ready, speech.passed) == ([0, 1, 2, 3], [0, 1])
    causes = [entry.data.cause for entry in log.events(type="cursor.reset")]
    assert causes == ["hydra-override", "out-of-memory"]
    assert len(list(log.events(type="cursor.moved"))) == 5


class Repository:
    def __init__(self, folder):
        self.folder, self.day = folder, 0
        folder.mkdir()
        self.git("init", "-q")

    def git(self, *words):
        self.day += 1
        who = {
            "NAME": "Data Bot",
            "EMAIL": "bot@example.org",
            "DATE": f"{1786000000 + self.day} +0700",
        }
        environment = {
            f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()
        }
        command = ["git", "-C", self.folder, *words]
        return subprocess.check_output(command, env=os.environ | environment, text=True)

    def commit(self, subject, **files):
        for name, content in files.items():
            text = content if isinstance(content, str) else json.dumps(content)
            (self.folder / f"{name}.json").write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "data repo")


@pytest.mark.parametrize(
    ("saved", "encoding"),
    [
        (lambda text: text, "utf-8-sig"),
        (lambda text: text.replace("\n", "\r\n\r\n"), "utf-16"),
        (lambda text: text.replace("\n", "\r"), "utf-8"),
        (lambda text: text.replace("->", "→").replace("--", "—"), "utf-8"),
        (
            lambda text: text.replace(" -> ", "->").replace("/4", " / 4").replace("\n", " \n\t"),
            "utf-8",
        ),
        (lambda text: text.replace(" ", "  ").replace("for  ", "for\u00a0"), "utf-8"),
        (lambda text: text.upper().replace("SPEECH", "speech"), "utf-8"),
        (lambda text: text.replace("for speech: [0, 1]", "for Speech: [0,1]"), "utf-8"),
    ],
)
def test_a_history_as_people_save_it(log, load, saved, encoding):
    assert "1 line that no pattern knows" in load(saved("\n".join(LINES)), encoding=encoding).out
    assert_is_the_example(log)
    assert "Nothing new" in load(LINES).out


@pytest.mark.parametrize("name", ["ខ្មែរ​សំឡេង", "données v2"])
def test_names_in_any_script(log, load, name):
    load([line.replace("speech", name) for line in LINES])
    assert_is_the_example(log, name)


def test_oldest_first(log, load):
    load(LINES[::-1], "--oldest-first")
    assert_is_the_example(log)


@pytest.mark.parametrize(
    "options",
    [
        "--oneline --decorate",
        "--oneline --graph --color",
        "",
        "--stat --date=iso",
        "--format=fuller",
        None,
    ],
)
def test_git_in_any_form_and_then_in_every_other(log, load, evlog, repository, options):
    for number, line in enumerate(LINES[::-1]):
        repository.commit(line, other=number)
    if options is None:
        evlog("import", repository.folder)
    else:
        load(repository.git("log", *options.split()))
    assert_is_the_example(log)
    origin = log.show().imported
    assert repository.git("rev-parse", "HEAD").startswith(origin.ref)
    assert origin.text == LINES[0]
    if "oneline" not in (options or ""):
        assert (origin.author, origin.time) == ("Data Bot", "2026-08-06T07:07:17Z")
    assert "example.org" not in evlog("export").out
    for result in (load(LINES), load(repository.git("log")), evlog("import", repository.folder)):
        assert "Nothing new" in result.out


@pytest.mark.parametrize("later", [LINES, LINES[:8]], ids=["whole", "window"])
def test_a_history_that_has_grown_adds_only_its_new_lines(log, load, later):
    load(LINES[4:])
    load(later, name="later.txt")
    assert_is_the_example(log)
    for again in (LINES[4:], later, LINES):
        assert "Nothing new" in load(again).out


def test_a_history_edited_in_the_middle_is_refused(log, load):
    load(LINES)
    assert "line 11 differs" in load([*LINES[:10], "a forgotten line", *LINES[10:]], status=3).err


def test_a_cursor_line_that_could_belong_to_two_datasets(log, load):
    log.append(DatasetDeclared("a", 5), DatasetDeclared("b", 5))
    lines = ["train shard cursor -> 2", "train shard cursor -> 1"]
    error = load(lines, status=2).err
    assert "line 2" in error
    assert "a or b" in error
    load(lines, "--dataset a")
    load(lines, "--dataset b")
    load(["cursor for b -> 4", "a: cursor -> 3"])
    assert [dataset.cursor for dataset in log.state().datasets.values()] == [3, 4]


def test_an_unexplained_rewind_is_recorded_and_frees_nothing(log, load):
    out = load(["cursor -> 1", "cursor -> 3", "shards manifest for a (6 shards)"]).out
    assert "line 1: the cursor of a cannot move back" in out
    dataset = log.state().datasets["a"]
    assert (dataset.cursor, dataset.pass_, dataset.passed) == (1, 1, [0, 1, 2])


def test_a_users_own_rules(log, load, tmp_path):
    rules = tmp_path / "rules.toml"
    pattern = r"'(?P<run>\S+) finished (?P<dataset>\S+) (?P<shards>[\d-]+)'"
    rules.write_text(f"[[rule]]\ntype = 'shards.consumed'\npattern = {pattern}\n")
    load(["v1 finished web 0-2"], f"--rules {rules}")
    assert log.state().datasets["web"].consumed == {"v1": [0, 1, 2]}
    rules.write_text(rules.read_text().replace("<run>", "<job>"))
    assert (
        "rule 1: shards.consumed has no field `job`"
        in load(LINES, f"--rules {rules}", status=2).err
    )


def test_a_secret_in_a_line_is_masked(log, load, evlog):
    load(["use token ghp_" + "Q" * 36 + " and password=hunter2"])
    assert log.show().data.text == log.show().imported.text == "use token *** and password=***"


def test_a_repositorys_files_supply_what_its_messages_leave_out(log, evlog, repository, workspace):
    def commit(subject, cursor=None, ready=None, usage=None):
        files = {"x__a__train_cursor": cursor, "x__a__ready": ready, "training_usage": usage}
        keys = dict(zip(files, ("next_index", "done", "usage"), strict=True))
        repository.commit(subject, **{n: {keys[n]: v} for n, v in files.items() if v is not None})

    commit("Upload files", ready=[0, 1, 2], usage={"web": {"r": [0, 1]}})
    commit("update cursor", cursor=2)
    commit("Reset the cursor: preempted", cursor=1)
    repository.commit("oops", training_usage="{broken")
    commit("Update x__a__ready.json", ready=[0, 1], usage={"web": {"r": [0], "s": [2]}})
    out = evlog("import", repository.folder).out
    assert "training_usage.json was passed over" in out
    assert "lost web/1 of r, which stays used" in out
    commit("bot", cursor=2, usage={"web": {"r": [0], "s": [2, 3]}})
    evlog("import", repository.folder)
    state = log.state()
    assert (state.datasets["a"].cursor, state.datasets["a"].ready) == (2, [0, 1])
    assert [(r.from_, r.to, r.reason) for r in state.datasets["a"].resets] == [(2, 1, "preempted")]
    assert state.datasets["web"].consumed == {"r": [0, 1], "s": [2, 3]}
    assert "Nothing new" in evlog("import", repository.folder).out


def test_a_folder_that_is_no_repository(log, evlog, tmp_path, repository):
    for folder in (tmp_path, repository.folder):
        assert "git cannot read" in evlog("import", folder, status=2).err


def test_cursor_and_ready_files(log, load):
    load('{"done": ["0", 1.0, 2]}', name="prefix__a__ready.json")
    load('{"next_index": 2}', name="cursor.json")
    log.reset("a", 0, "never trained")
    assert "Nothing new" in load('{"next_index": 2}', name="cursor.json").out
    assert "--prune" in load('{"done": [0]}', name="a__ready.json", status=3).err
    load('{"next_index": 1}', "--dataset b", name="cursor.json")
    assert "--dataset" in load('{"next_index": 1}', name="cursor.json", status=2).err
    states = {name: (d.cursor, d.ready) for name, d in log.state().datasets.items()}
    assert states == {"a": (0, [0, 1, 2]), "b": (1, None)}
