import json
import subprocess

import pytest

from eventlog.events import CursorMoved, DatasetDeclared, Note, ShardsConsumed
from tests.support import EVLOG


@pytest.fixture(autouse=True)
def story(log):
    log.append(DatasetDeclared("a", 6), DatasetDeclared("b", 6))
    log.append(CursorMoved("a", 2))
    log.append(ShardsConsumed("b", [0, 1], "r"))
    log.append(Note("\x1b[2Jgone\nforged line"))


def seqs(result):
    return [json.loads(line)["seq"] for line in result.out.splitlines()]


def test_every_kind_of_reference(log, evlog):
    moved = log.show(3)
    for ref in ("3", "HEAD~2", moved.id[:8], moved.id.upper(), moved.time.isoformat()):
        assert evlog("show --json", ref).json["id"] == moved.id
    assert log.show(moved.time.date().isoformat()).seq == 5
    for ref in ("6", "HEAD~6", "1999-01-01", "2027-13-45", "f" * 12, "soon"):
        evlog("show", ref, status=2)
        evlog("replay --json --at", ref, status=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [5, 4, 3, 2, 1, 0]),
        ("-n 2", [5, 4]),
        ("-n 2 --reverse", [4, 5]),
        ("-n 0", []),
        ("--dataset b", [4, 2]),
        ("--run r", [4]),
        ("--type 'cursor.*' --type note", [5, 3]),
        ("--since 2000-01-01 --dataset a -n 1", [3]),
        ("--until 2000-01-01", []),
    ],
)
def test_log_filters(evlog, options, expected):
    assert seqs(evlog(f"log --json {options}")) == expected


def test_a_mistyped_filter_is_an_error_and_not_an_empty_list(evlog):
    for option in ("--type cursor.move", "--dataset c", "--run q", "--since soon"):
        evlog(f"log {option}", status=2)


def test_users_text_cannot_drive_the_terminal(evlog):
    for command in ("log", "show"):
        out = evlog(command).out
        assert "\\x1b[2Jgone\\nforged line" in out
        assert "\x1b" not in out


def test_follow_prints_events_as_they_come(log):
    with subprocess.Popen(
        [*EVLOG, "log", "-n1", "--follow", "--json"], stdout=subprocess.PIPE
    ) as tail:
        try:
            assert json.loads(tail.stdout.readline())["seq"] == 5
            log.append(Note("new"))
            assert json.loads(tail.stdout.readline())["data"] == {"text": "new"}
        finally:
            tail.kill()


def test_diff(evlog):
    assert evlog("diff 2 --json").json["datasets"] == {
        "a": [
            {"field": "cursor", "old": 0, "new": 2},
            {"field": "passed", "added": [0, 1], "removed": []},
        ],
        "b": [{"field": "consumed", "run": "r", "added": [0, 1], "removed": []}],
    }
    assert "consumed by r: -0-1" in evlog("diff HEAD 3").out
