import json

import pytest

from eventlog.events import DatasetDeclared, ShardsConsumed
from eventlog.importers.notes import holdouts_in_notes
from tests.support import ROOT

EXAMPLE = (ROOT / "docs/examples/training_usage.json").read_text()


@pytest.fixture
def load(log, evlog, tmp_path):
    def load(content, options="", status=0):
        if isinstance(content, dict):
            content = json.dumps({"usage": content})
        (tmp_path / "usage").write_bytes(content.encode() if isinstance(content, str) else content)
        return evlog(f"import {options}", tmp_path / "usage", status=status)

    return load


def consumed(log):
    return {name: dataset.consumed for name, dataset in log.state().datasets.items()}


def replayed(log, workspace):
    log.write_files()
    return (workspace / "training_usage.json").read_bytes().decode()


@pytest.mark.parametrize(
    ("usage", "options", "datasets", "evidence"),
    [
        ({"a": {"b": [0]}}, "", ["a"], "the outer key"),
        ({"a": {"b": [0]}}, "--dataset b", ["b"], "--dataset"),
        ({"r": {"a": [0, 1], "b": [0]}}, "", ["a", "b"], "used twice"),
        ({"a": {"r": [0], "s": [0], "holdout": [5]}}, "", ["a"], "holdout slot"),
        ({"r": {"a": [0]}, "held_out": {"a": [5]}}, "", ["a"], "holdout slot"),
        ({"a": {"r": [0]}, "b": {"r": [0]}, "s": {"a": [1]}}, "", ["a", "b"], "used twice"),
    ],
)
def test_datasets_are_told_from_runs(log, load, usage, options, datasets, evidence):
    assert evidence in load(usage, options).out
    assert list(log.state().datasets) == datasets


def test_names_that_the_log_knows_decide(log, load):
    log.append(DatasetDeclared("inner"))
    load({"outer": {"inner": [0]}})
    assert consumed(log) == {"inner": {"outer": [0]}}
    assert "keep their kinds" in load({"outer": {"inner": [0]}}, "--dataset outer", status=3).err


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.encode("cp1252"),
        lambda text: f"\n\nour registry\n\n{text}\n\n",
        lambda text: f"training_usage.json\r\n```json\r\n{text}\r\n```\r\n",
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t"),
        lambda text: text.replace(" 3,", ' "3",').replace(" 39", " 39.0"),
        lambda text: text.replace("é", "\\u0065\\u0301"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_state(log, load, saved):
    load(saved(EXAMPLE.replace("tuned", "réglé")))
    assert consumed(log) == {
        "web": {"base": range(6), "réglé": [6, 7, 8]},
        "code": {"base": [0, 1], "réglé": [2]},
    }
    assert [log.state().datasets[name].held_out for name in ("web", "code")] == [[39], [11]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"usage": {"a": {"r": [0]}, "a": {"s": [1]}}}', "duplicate JSON key 'a'"),
        ('title\n\n{"usage": {\n"a": {"r": [0,]}}}', "line 4"),
        ('{"usage": {"a": [0, 1]}}', "usage['a'] is not an object"),
        ('{"usage": {"a": {"r": [1.5]}}}', "usage['a']['r']: 1.5 is not a shard number"),
        ('{"usage": {"a": {"r": [-1, true]}}}', "not a shard number"),
        ('{"usage": {"a": {"r": [10000000]}}}', "limit"),
        (
            '{"usage": {"a": {"b": [0]}, "b": {"c": [0]}, "c": {"a": [0]}}}',
            "both a dataset and a run",
        ),
        ('{"usage": {"a": {"\\u001b[2J": [0]}}}', "cannot be a run's name"),
        ('{"version": 1}', "no `usage`"),
        ("[0, 1, 2]", "a JSON list"),
        ("{", "not valid JSON"),
        (" \n", "empty"),
        (bytes(range(256)), "not text"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(log, load, content, expected):
    assert expected in load(content, status=2).err
    assert log.state().size == 1


def test_odd_lists_and_other_keys_come_back_byte_for_byte(log, load, workspace):
    usage = {"a": {"r": [3, 1, 1, "2", 0.0], "s": []}, "empty": {}, "t": {"a": [7]}}
    text = json.dumps(
        {"big": 2**70, "usage": usage, "nan": float("nan"), "ខ្មែរ": "x" * 70_000},
        ensure_ascii=False,
    )
    load(text)
    assert replayed(log, workspace) == text
    log.append(ShardsConsumed("a", [9], "r"))
    assert '"r": [3, 1, 1, "2", 0.0, 9]' in replayed(log, workspace)


def test_a_file_nested_run_first_stays_so(log, load, evlog, workspace):
    load({"r": {"a": [0], "b": [0]}})
    evlog("append shards.consumed dataset=a shards=1 run=s")
    evlog("append shards.held_out dataset=b shards=5")
    usage = json.loads(replayed(log, workspace))["usage"]
    assert usage == {"r": {"a": [0], "b": [0]}, "s": {"a": [1]}, "holdout": {"b": [5]}}


def test_a_holdout_from_the_notes_is_listed_once_a_user_appends_it(log, load, evlog, workspace):
    advice = load(EXAMPLE).out.rpartition("To list it there: evlog ")[2]
    assert replayed(log, workspace) == EXAMPLE
    evlog(advice)
    assert json.loads(replayed(log, workspace))["usage"]["code"]["holdout"] == [11]


def test_an_edit_adds_its_difference_and_removals_need_a_reason(log, load):
    load({"a": {"r": [0, 1], "holdout": [9]}})
    log.append(ShardsConsumed("a", [5], "live"))
    load({"a": {"r": [0, 1, 2], "holdout": [9]}})
    assert "older copy" in load({"a": {"r": [0, 1], "holdout": [9]}}).out
    assert "--prune" in load({"a": {"r": [0, 2, 3]}}, status=3).err
    assert consumed(log) == {"a": {"r": [0, 1, 2], "live": [5]}}
    load({"a": {"r": [0, 2, 3]}}, "--prune", status=2)
    load({"a": {"r": [0, 2, 3]}}, "--prune --reason typo")
    assert consumed(log) == {"a": {"r": [0, 2, 3], "live": [5]}}
    assert log.state().datasets["a"].held_out == []


def test_a_copy_that_lists_a_failed_plan_consumes_nothing(log, load, evlog, workspace):
    log.append(DatasetDeclared("a", 9))
    claim = evlog("plan a=2 --run r --json").json["claim"]
    copy = replayed(log, workspace)
    evlog(f"fail {claim} --reason crashed")
    assert "has since taken back" in load(copy).out
    assert consumed(log) == {"a": {}}
    (workspace / "training_usage.json").write_text(json.dumps({"usage": {"a": {"r": [0]}}}))
    evlog("import training_usage.json")
    assert consumed(log) == {"a": {"r": [0]}}


def test_a_second_file_with_fewer_keys_erases_none(log, load, workspace):
    load(EXAMPLE)
    load({"web": {"later": [20]}})
    expected = json.loads(EXAMPLE)
    expected["usage"]["web"]["later"] = [20]
    assert replayed(log, workspace) == json.dumps(expected, indent=2)
    assert "Nothing new" in load({"web": {"later": [20]}}).out


def test_a_holdout_note_that_cannot_be_read_is_pointed_out(log, load):
    out = load(json.dumps({"usage": {"web": {"r": [0]}}, "notes": "holdout: wiki/5"})).out
    assert "the notes say 'holdout: wiki/5'" in out


@pytest.mark.parametrize("run", ["holdout", "Holdout", "held-out"])
def test_no_run_takes_a_spelling_of_the_holdout_slot(log, evlog, run):
    log.append(DatasetDeclared("a", 9))
    evlog(f"append shards.consumed dataset=a shards=0 run={run}", status=3)


def test_broken_rules_are_recorded_and_reported(log, load):
    out = load({"a": {"r": [0, 1], "s": [1, 5], "holdout": [5]}}).out
    assert "a/5 is held out; recorded" in out
    assert consumed(log) == {"a": {"r": [0, 1], "s": [1, 5]}}


def test_a_preview_writes_nothing(log, load):
    assert "Would add" in load(EXAMPLE, "--preview").out
    assert log.state() == log.replay(at=0)


def test_a_token_in_the_notes_is_masked(log, load, evlog):
    load(json.dumps({"usage": {}, "notes": "pull with hf_" + "Z" * 34}))
    assert "pull with ***" in evlog("export").out


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ("Holdout: web-edu/163 (there are only 0..163).", {"web-edu": [163]}),
        (
            "v2 used web/3. We held out web/7-8, 10 and web-edu/1.",
            {"web": [7, 8, 10], "web-edu": [1]},
        ),
        ("shards 4 and 5 of web are the hold-out", {"web": [4, 5]}),
        ("holdouts: web/1; web-edu/2. v3 took web/9", {"web": [1], "web-edu": [2]}),
        ("Holdouts:\n- web/1\n- WEB shard 2 is a holdout", {"web": [1, 2]}),
        ({"holdout": {"web": [3, 4]}}, {"web": [3, 4]}),
        ("web/3 is no longer a holdout", {}),
        ("web/3 was held out for eval.", {"web": [3]}),
        ("Shards 3-4 of web were held out, and never trained on", {"web": [3, 4]}),
        ("web/1, web-edu/2 are held out", {"web": [1], "web-edu": [2]}),
        ("holdout: web 163", {"web": [163]}),
        ("Holdout = (web, 163)", {"web": [163]}),
        ("Holdouts:\n- web: 163", {"web": [163]}),
        ("no holdout for web-edu, holdout: web/163", {"web": [163]}),
        ("v2 trained on web/20-25, holdout: web/163", {"web": [163]}),
        ("holdout: web/163, and v2 used web/20-25", {"web": [163]}),
        ("holdout: web/160 to 163", {"web": [160, 161, 162, 163]}),
        ("holdout: web/shard_00163.parquet", {"web": [163]}),
        ("holding out web/1; hold web/163 out", {"web": [1, 163]}),
        ("v1 used web/0-1 (holdout: web/163)", {"web": [163]}),
        ("v1 trained on web/0-1 with web/163 held out", {"web": [163]}),
        ("v2 will use web/10-20, holdout is web/163 (next free is web/31)", {"web": [163]}),
        ("holdout: web/163 - 500 docs, and web-edu/1, 2 GB", {"web": [163], "web-edu": [1]}),
        ("web/100 was removed from the holdout", {}),
        ("holdout ppl web: 12, web-edu: 4", {}),
        ("web/160-162 remain held out", {"web": [160, 161, 162]}),
        ("holdout: web/160..161 used for eval", {"web": [160, 161]}),
        ("holdout: web/10, 11 and 12 must never be trained on", {"web": [10, 11, 12]}),
        ("holdout (used for perplexity): web/163", {"web": [163]}),
        ("holdout: web/1 and web-edu/7 are used as validation", {"web": [1], "web-edu": [7]}),
        ("web/163 is not in the holdout", {}),
        ("web/163 wasn't held out", {}),
        ("held out from web: 10%", {}),
        ("holdout: other/3, and web: 27 shards", {}),
    ],
)
def test_holdouts_in_prose(notes, expected):
    found = holdouts_in_notes({"notes": notes}, ["web", "web-edu"])
    assert {name: list(shards) for name, shards in found.items()} == expected
