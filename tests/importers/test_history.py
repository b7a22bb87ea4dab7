import pytest

from eventlog.events import DatasetDeclared
from tests.support import ROOT

LINES = (ROOT / "docs/examples/history.txt").read_text().splitlines()


def assert_is_the_example(log, name="speech"):
    [(found, speech)] = log.state().datasets.items()
    assert (found, speech.shards, speech.cursor, speech.pass_) == (name, 4, 2, 1)
    assert (speech.ready, speech.passed) == ([0, 1, 2, 3], [0, 1])
    causes = [entry.data.cause for entry in log.events(type="cursor.reset")]
    assert causes == ["hydra-override", "out-of-memory"]
    assert len(list(log.events(type="cursor.moved"))) == 5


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


def test_a_cursor_that_runs_backwards_shows_the_order(log, load):
    lines = ["shards manifest for a (9 shards)", *(f"cursor -> {n}" for n in range(1, 6))]
    assert "oldest first" in load(lines).out
    assert log.state().datasets["a"].cursor == 5
    for again in (load(lines, "--oldest-first"), load(lines[::-1])):
        assert "Nothing new" in again.out


@pytest.mark.parametrize(
    ("line", "cursor"),
    [
        ("Reset train cursor (OOM, batch = 2)", 5),
        ("Revert change to cursor helper, set retries to 2", 5),
        ("Reset cursor and set the batch size to 2", 5),
        ('Revert "train shard cursor -> 3"', 5),
        ('Revert "Reset train cursor to 1"', 5),
        ("Fix bug where cursor reset to 0 on restart", 5),
        ("fix: cursor reset to 0 when file is missing", 5),
        ("Reset val cursor to 0", 5),
        ("val cursor -> 7", 5),
        ("Reset cursor: 3 shards crashed", 5),
        ("Reset cursor: 1", 1),
        ("Reset cursor after OOM to 1", 1),
        ("Reset train cursor, back to 1", 1),
        ("Reset cursor for now to 1", 1),
        ("Move cursor back to 1 (crash)", 1),
        ("train shard cursor -> 6 of 8", 6),
        ("Reset the cursor back to shard 2, batch = 4", 2),
        ("fix: rewind train_cursor from 5 to 3 (OOM)", 3),
        ("cursor reset 5 -> 1: preempted", 1),
    ],
)
def test_only_a_cursors_own_position_is_a_reset(log, load, line, cursor):
    load([line, "cursor -> 5", "shards manifest for a (8 shards)"])
    assert log.state().datasets["a"].passed == range(cursor)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("usage.txt", 'a\nb\nc\nd\n{\n  "usage": {}\n}', "does not start at the top"),
        ("usage.yaml", "usage:\n  web:\n    v1: [0]", "neither a JSON object nor a history"),
        ("a__train_cursor.json", "3", "neither a JSON object nor a history"),
        ("train.log", "Epoch 0\nloss 1.25", "evlog diagnose"),
        ("events", '{"type": "note", "data": {"text": "a"}}\n' * 2, "evlog append"),
    ],
)
def test_another_kind_of_file_is_not_taken_for_a_history(log, load, name, text, cause):
    assert cause in load(text, name=name, status=2).err
    assert log.state().size == 1


@pytest.mark.parametrize(
    "options",
    [
        "--oneline --decorate",
        "--oneline --graph --color",
        "",
        "--stat --date=iso",
        "--format=fuller",
        "--graph --stat",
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
