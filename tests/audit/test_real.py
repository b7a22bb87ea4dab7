"""The users' own two files."""

import pytest

from tests.support import shared


@pytest.fixture(autouse=True)
def imported(log, evlog):
    evlog("import", shared("real/training_usage.json"))
    evlog("import", shared("real/khmer_history.txt"))


def test_why_gives_each_shard_its_own_resets(evlog):
    def resets(words):
        return [
            (each["from"], each["to"], each["shards"], each["cause"])
            for each in evlog(f"why {words} --json").json["resets"]
        ]

    three = [
        (2, 0, [0, 1], "hydra-override"),
        (1, 0, [0], "ddp-unused-parameters"),
        (1, 0, [0], "ddp-static-graph"),
    ]
    assert resets("khmer_base_v1 0") == resets("khmer_base_v1") == three
    assert resets("khmer_base_v1 1") == three[:1]
    assert resets("khmer_base_v1 2") == []


def test_no_time_is_invented(evlog, log):
    story = evlog("why khmer_base_v1 --json").json
    assert {each["time"] for each in story["timeline"] + story["resets"]} == {None}
    text = evlog("why khmer_base_v1").out
    assert f"{log.show().time:%Y-%m-%d}" not in text
    assert "imported from khmer_history.txt" in text
    assert len(text.splitlines()) < 40


def test_audit_finds_each_anomaly_and_no_other(evlog):
    findings = evlog("audit --json", status=1).json["findings"]
    assert sorted((f["code"], f["dataset"] or "", f["shards"]) for f in findings) == [
        ("deleted-while-ready", "khmer_base_v1", [0]),
        ("file-drift", "khmer_base_v1", []),
        ("gap", "fineweb", list(range(43, 54))),
        ("holdout-only-in-notes", "fineweb-edu", [163]),
        ("mixed-layout", "", []),
        ("notes-disagree", "", []),
        ("repeated-failure", "khmer_base_v1", [0]),
        ("reset", "khmer_base_v1", [0]),
        ("reset", "khmer_base_v1", [0]),
        ("reset", "khmer_base_v1", [0, 1]),
        ("unconfirmed-training", "khmer_base_v1", [0, 1, 2, 3, 4, 5]),
    ]
    messages = {f["code"]: f["message"] for f in findings}
    assert "v3-kd1 27 shards" in messages["notes-disagree"]
    assert "lists 4" in messages["notes-disagree"]
    assert "misses 44 shards, and would hand out fineweb-edu/11" in messages["mixed-layout"]


def test_a_report_says_that_the_run_was_imported(evlog):
    report = evlog("report v4 --json").json
    assert report["shards"]["fineweb-edu"] == list(range(21, 31))
    codes = {each["code"] for each in report["unknown"]}
    assert {"imported", "no-digest", "no-checkpoint", "unknown-parent"} <= codes
